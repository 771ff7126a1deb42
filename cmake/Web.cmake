include_guard(GLOBAL)

find_file(GODWIT_MARKED marked.umd.js REQUIRED NO_CMAKE_FIND_ROOT_PATH
  PATHS /usr/share/javascript/marked
  DOC "The UMD build of marked 4, which parses Markdown for the web pages (Debian's libjs-marked)")
find_file(GODWIT_KATEX katex.min.js REQUIRED NO_CMAKE_FIND_ROOT_PATH
  PATHS /usr/share/javascript/katex
  DOC "KaTeX 0.16, which parses TeX for the web pages (Debian's libjs-katex)")
find_path(GODWIT_PRISM prism-core.min.js REQUIRED NO_CMAKE_FIND_ROOT_PATH
  PATHS /usr/share/nodejs/prismjs/components
  DOC "The components of Prism 1, which highlights code for the web pages (Debian's node-prismjs)")

# Writes Prism's core and its languages as one script. A language follows those that it extends.
function(godwit_join_prism output)
  set(script "")
  foreach(name core markup css clike javascript bash c cpp csharp cmake dart diff docker go haskell
               ini java json jsx julia kotlin latex lua makefile matlab markup-templating php
               powershell python r ruby rust scala sql swift toml typescript tsx yaml)
    file(READ ${GODWIT_PRISM}/prism-${name}.min.js part)
    string(APPEND script "${part};\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
      ${GODWIT_PRISM}/prism-${name}.min.js)
  endforeach()
  file(WRITE ${output}.new "${script}")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()

# godwit_web_files(<variable> <folder>...)
#
# Lists the files of these folders of web/, and those that all pages share, each as <name>=<file>.
function(godwit_web_files variable)
  set(root ${PROJECT_SOURCE_DIR}/web)
  set(prism ${PROJECT_BINARY_DIR}/generated/prism.js)
  godwit_join_prism(${prism})
  set(pairs common/marked.js=${GODWIT_MARKED} common/katex.js=${GODWIT_KATEX}
    common/prism.js=${prism})
  foreach(folder common ${ARGN})
    # With the glob's own CONFIGURE_DEPENDS, `ninja -n` would always find work to do.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/${folder})
    file(GLOB names RELATIVE ${root} ${root}/${folder}/*)
    list(FILTER names INCLUDE REGEX "/[a-z_]+\\.(html|css|js|svg)$")
    foreach(name IN LISTS names)
      list(APPEND pairs ${name}=${root}/${name})
    endforeach()
  endforeach()
  set(${variable} ${pairs} PARENT_SCOPE)
endfunction()
