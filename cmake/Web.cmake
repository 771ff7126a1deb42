include_guard(GLOBAL)

find_file(GODWIT_MARKED marked.umd.js REQUIRED NO_CMAKE_FIND_ROOT_PATH
  PATHS /usr/share/javascript/marked
  DOC "The UMD build of marked 4, which parses Markdown for the web pages (Debian's libjs-marked)")

# godwit_web_files(<variable> <folder>...)
#
# Lists the files of these folders of web/, and those that all pages share, each as <name>=<file>.
function(godwit_web_files variable)
  set(root ${PROJECT_SOURCE_DIR}/web)
  set(pairs common/marked.js=${GODWIT_MARKED})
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
