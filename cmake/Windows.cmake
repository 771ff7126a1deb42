# What every target needs on Windows. tools/release.sh supplies the compiler and the libraries.

target_compile_definitions(godwit_options INTERFACE NOMINMAX WIN32_LEAN_AND_MEAN)
target_link_libraries(godwit_options INTERFACE mswsock ws2_32)

enable_language(RC)
add_library(godwit_manifest OBJECT packaging/windows/godwit.rc)
target_include_directories(godwit_manifest PRIVATE packaging/windows)
target_sources(godwit_options INTERFACE
  $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:$<TARGET_OBJECTS:godwit_manifest>>)

# godwit_export_c(<target>)
#
# Makes the library offer the functions of godwit.h and nothing else. The C++ interface is left out,
# because only a program with the same compiler and standard library could use it.
function(godwit_export_c target)
  set(header ${PROJECT_SOURCE_DIR}/include/godwit/godwit.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX MATCHALL "GODWIT_API [^(;]*\\(" names "${text}")
  list(TRANSFORM names REPLACE ".*(godwit_[a-z0-9_]+)\\($" "\\1")
  list(JOIN names "\n" names)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/godwit.def CONTENT "EXPORTS\n${names}\n")
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/godwit.def)
  set_target_properties(${target} PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()
