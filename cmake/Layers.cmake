# Each folder of src/ is one library, a "layer". This file defines how they are built.

find_program(GODWIT_CCACHE ccache)
if(GODWIT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${GODWIT_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${GODWIT_CCACHE})
endif()

add_library(godwit_options INTERFACE)
target_compile_features(godwit_options INTERFACE cxx_std_20)
target_include_directories(godwit_options INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
if(NOT MSVC)
  # Without contraction, a sum rounds the same way whichever loop the compiler makes of it.
  target_compile_options(godwit_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-ffp-contract=off>"
    "$<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>"
    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${GODWIT_WERROR}>>:-Werror>")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # It sees an overlap in every "literal" + std::string (GCC bug 105329).
  target_compile_options(godwit_options INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
endif()

if(CMAKE_CXX_COMPILER_ID MATCHES Clang AND (APPLE OR WIN32))
  # Before version 20, libc++ has std::jthread and std::stop_token only on request.
  target_compile_definitions(godwit_options INTERFACE _LIBCPP_ENABLE_EXPERIMENTAL)
endif()

# godwit_join(<target> <file>...)
#
# With GODWIT_UNITY, compiles the files of each folder as one. Most of a file's time goes to headers
# and templates that its neighbours need too. The price is that private names must differ within a
# folder, unless a file has SKIP_UNITY_BUILD_INCLUSION or options of its own.
function(godwit_join target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GODWIT_UNITY} UNITY_BUILD_MODE GROUP)
  if(GODWIT_UNITY)  # GCC takes the joined files for headers, which may not use private types.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
  foreach(file IN LISTS ARGN)
    cmake_path(GET file PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "all_${folder}" group)
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# godwit_layer(<name> SOURCES <file>... [USES <layer>...])
#
# Defines the library godwit_<name> from the current folder. The layers in USES must be defined
# already, and the build fails if a file includes a header of any layer not reachable through them.
function(godwit_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  set(target godwit_${name})
  file(RELATIVE_PATH allowed ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  add_library(${target} STATIC ${arg_SOURCES})
  target_link_libraries(${target} PUBLIC godwit_options)
  if(NOT allowed MATCHES "^backend/")  # Kernels are compiled apart, for their own instruction sets.
    godwit_join(${target} ${arg_SOURCES})
  endif()
  foreach(layer IN LISTS arg_USES)
    if(NOT TARGET godwit_${layer})
      message(FATAL_ERROR "Layer ${name} may not use ${layer}, which is not defined before it")
    endif()
    target_link_libraries(${target} PUBLIC godwit_${layer})
    get_target_property(inherited godwit_${layer} GODWIT_FOLDERS)
    list(APPEND allowed ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(${target} PROPERTIES GODWIT_FOLDERS "${allowed}")

  list(JOIN allowed "|" pattern)
  add_custom_command(OUTPUT includes.checked
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} "-DALLOWED=${pattern}"
            -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    COMMAND ${CMAKE_COMMAND} -E touch includes.checked
    DEPENDS ${arg_SOURCES}
    COMMENT "Checking the includes of ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/includes.checked)
endfunction()
