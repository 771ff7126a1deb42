# The engine for browsers, which only Emscripten builds. It leaves a static site in site/.

include(Embed)
include(Web)
include(WorldVocabulary)

# The layers' own targets link libraries that have no build for WebAssembly, so their sources are
# taken here: all but those that this folder replaces, that write models, or that need threads.
set(src ${PROJECT_SOURCE_DIR}/src)
set(folders formats text text/pipeline graph backend/webgpu model runtime)
list(TRANSFORM folders REPLACE "(.+)" "${src}/\\1/*.cpp")
file(GLOB portable CONFIGURE_DEPENDS ${folders})
list(FILTER portable EXCLUDE REGEX
  "/(absent|crc32|unicode_library|zip_archive|peft_config|gguf_writer|export_[a-z_]*|lora[a-z_]*|random_checkpoint|reranker_file|pipelined_runtime)\\.cpp$")
foreach(name atomic_file byte_source encoding host_memory posix/descriptor posix/pages progress
             quote tensor_view thread_pool)
  list(APPEND portable ${src}/base/${name}.cpp)
endforeach()
foreach(name advised_sampling embedding_plan model_state prefix_cache prepared_request speculation/ngram_index sampling_options snapshot_plan token_sampler)
  list(APPEND portable ${src}/engine/${name}.cpp)
endforeach()

set(shaders ${src}/backend/webgpu/shaders)
set(join ${PROJECT_SOURCE_DIR}/cmake/JoinShaders.cmake)
file(GLOB shader_files CONFIGURE_DEPENDS ${shaders}/*.wgsl)
add_custom_command(OUTPUT shader_files.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${shaders} -DOUTPUT=shader_files.cpp -P ${join}
  DEPENDS ${shader_files} ${join}
  VERBATIM)

set(own calls.cpp crc32.cpp gpu.cpp host.cpp loading.cpp reader.cpp unicode_library.cpp
  writer.cpp zip_archive.cpp)
add_executable(godwit_browser ${portable} ${own} fmt.cpp shader_files.cpp)
list(FILTER portable EXCLUDE REGEX "/(backend/webgpu/|model/(names_|v[0-9]))")  # Private names clash.
godwit_join(godwit_browser ${portable} ${own})
target_link_libraries(godwit_browser PRIVATE godwit_options)
godwit_world_vocabulary(vocabulary)
godwit_embed(godwit_browser world_vocabulary ${vocabulary})

# These work from their headers alone. Links to them keep the host's C library off the search path.
set(headers ${PROJECT_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${headers})
foreach(header fast_float/fast_float.h fmt/format.h nlohmann/json.hpp rapidjson/encodedstream.h
               utf8/unchecked.h xxhash.h)
  string(REGEX REPLACE "/.*" "" name ${header})
  find_path(GODWIT_INCLUDE_${name} ${header} PATHS /usr/include /usr/local/include REQUIRED
    PATH_SUFFIXES utf8cpp NO_CMAKE_FIND_ROOT_PATH)
  file(CREATE_LINK ${GODWIT_INCLUDE_${name}}/${name} ${headers}/${name} SYMBOLIC)
endforeach()
target_include_directories(godwit_browser SYSTEM PRIVATE ${headers})
target_compile_definitions(godwit_browser PRIVATE XXH_INLINE_ALL)
# These save more than ccache, which cannot be used with them.
target_precompile_headers(godwit_browser PRIVATE <algorithm> <filesystem> <functional> <map> <mutex>
  <optional> <set> <span> <variant> <vector> <fmt/format.h>)
set_target_properties(godwit_browser PROPERTIES CXX_COMPILER_LAUNCHER "")

# web/engine/host.js supplies the imports. Emscripten is told their names, so that any other
# undefined symbol is still an error.
set(names "")
foreach(file gpu.cpp host.cpp unicode_library.cpp)
  file(READ ${file} text)
  string(REGEX MATCHALL "GODWIT_IMPORT\\([a-z_]+" found "${text}")
  list(TRANSFORM found REPLACE ".*\\((.+)" "\\1: () => {},")
  string(APPEND names ${found})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
file(CONFIGURE OUTPUT imports.js CONTENT "addToLibrary({${names}});")

target_compile_options(godwit_browser PRIVATE -fwasm-exceptions -msimd128)
target_link_options(godwit_browser PRIVATE -fwasm-exceptions --no-entry
  --js-library=${CMAKE_CURRENT_BINARY_DIR}/imports.js
  -sEXPORT_ES6 -sENVIRONMENT=worker -sDYNAMIC_EXECUTION=0 -sINCOMING_MODULE_JS_API=instantiateWasm
  -sEXPORTED_FUNCTIONS=_godwit_answer -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB
  -sASSERTIONS)  # conda-forge has the C library for this ready, which saves a minute.
set(site ${PROJECT_BINARY_DIR}/site)
set_target_properties(godwit_browser PROPERTIES
  OUTPUT_NAME module RUNTIME_OUTPUT_DIRECTORY ${site}/engine)

godwit_web_files(files demo engine)
foreach(pair IN LISTS files ITEMS demo/demo.pth=${PROJECT_SOURCE_DIR}/assets/demo.pth
                                  demo/demo.LICENSE=${PROJECT_SOURCE_DIR}/assets/demo.LICENSE)
  string(REGEX REPLACE "^demo/index" "index" pair ${pair})
  string(REGEX MATCH "^([^=]+)=(.+)$" _ ${pair})
  configure_file(${CMAKE_MATCH_2} ${site}/${CMAKE_MATCH_1} COPYONLY)
endforeach()
