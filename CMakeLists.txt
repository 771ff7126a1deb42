cmake_minimum_required(VERSION 3.25)
project(godwit VERSION 0.1.0 DESCRIPTION "An engine for RWKV language models" LANGUAGES CXX)

option(GODWIT_TESTS "Build the tests and benchmarks" OFF)
option(GODWIT_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Layers)

# In dependency order: a layer may use only those above it.
add_subdirectory(src/base)
add_subdirectory(src/formats)
add_subdirectory(src/text)
add_subdirectory(src/hub)

if(GODWIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
