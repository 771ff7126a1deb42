godwit_layer(c USES api SOURCES boundary.cpp engine.cpp model.cpp)
target_compile_definitions(godwit_c PRIVATE GODWIT_VERSION="${PROJECT_VERSION}")

# libgodwit, with the C and the C++ interface. These layers define what the public headers declare.
add_library(godwit_shared SHARED)
add_library(godwit::godwit ALIAS godwit_shared)
foreach(layer c api jobs engine model graph text)
  target_sources(godwit_shared PRIVATE $<TARGET_OBJECTS:godwit_${layer}>)
endforeach()
target_link_libraries(godwit_shared PRIVATE godwit_c)
target_include_directories(godwit_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# A project in C alone has no C++ compiler to ask that of.
target_compile_features(godwit_shared INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
if(LINUX)
  include(CheckLinkerFlag)
  check_linker_flag(CXX LINKER:--exclude-libs,ALL GODWIT_HAS_EXCLUDE_LIBS)
  target_link_options(godwit_shared PRIVATE
    $<$<BOOL:${GODWIT_HAS_EXCLUDE_LIBS}>:LINKER:--exclude-libs,ALL>)
endif()
set_target_properties(godwit_shared PROPERTIES
  OUTPUT_NAME godwit EXPORT_NAME godwit LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(WIN32)
  godwit_export_c(godwit_shared)
endif()
if(SKBUILD)
  set_target_properties(godwit_shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
