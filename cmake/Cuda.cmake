# Decides whether the CUDA back end is built: sets GODWIT_HAS_CUDA, and enables the language.

include(CudaToolkit)

set(GODWIT_CUDA AUTO CACHE STRING "Build the CUDA back end; AUTO does if a GPU and nvcc suit it")
set_property(CACHE GODWIT_CUDA PROPERTY STRINGS AUTO ON OFF)

set(GODWIT_HAS_CUDA OFF)
if(NOT GODWIT_CUDA)
  return()
endif()

find_program(GODWIT_NVIDIA_SMI nvidia-smi PATHS /usr/lib/wsl/lib)
set(gpu_status 1)
if(GODWIT_NVIDIA_SMI)
  execute_process(COMMAND ${GODWIT_NVIDIA_SMI} --query-gpu=compute_cap --format=csv,noheader
    RESULT_VARIABLE gpu_status OUTPUT_VARIABLE listed ERROR_QUIET)
endif()
set(capabilities "")
set(too_old "")
if(gpu_status EQUAL 0)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" listed "${listed}")
  list(TRANSFORM listed REPLACE "\\." "")
  foreach(capability IN LISTS listed)
    if(capability LESS GODWIT_OLDEST_GPU)
      set(too_old ${capability})
    else()
      list(APPEND capabilities ${capability})
    endif()
  endforeach()
elseif(GODWIT_CUDA STREQUAL "AUTO")
  return()
endif()

if(CMAKE_CUDA_COMPILER)
  set(GODWIT_NVCC ${CMAKE_CUDA_COMPILER})
elseif(GODWIT_WORKING_NVCC)
  set(GODWIT_NVCC ${GODWIT_WORKING_NVCC})
elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
  set(GODWIT_NVCC $ENV{CUDACXX})
endif()
# Only one that works is cached, so that a toolkit that is installed later is found.
find_program(GODWIT_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
  PATH_SUFFIXES bin NO_CACHE)

if(GODWIT_CUDA STREQUAL "AUTO" AND too_old AND NOT capabilities)
  set(obstacle "the NVIDIA GPU is sm_${too_old}, and the kernels need sm_${GODWIT_OLDEST_GPU} or \
later. WebGPU can still use it")
elseif(NOT GODWIT_NVCC)
  set(obstacle "there is no nvcc. Install the CUDA toolkit, ${GODWIT_OLDEST_CUDA} or later")
elseif(NOT GODWIT_NVCC STREQUAL GODWIT_WORKING_NVCC)
  godwit_cuda_obstacle(obstacle ${GODWIT_NVCC})
endif()
if(obstacle AND GODWIT_CUDA STREQUAL "AUTO")
  message(NOTICE "Building without CUDA: ${obstacle}.")
  return()
elseif(obstacle)
  message(FATAL_ERROR "GODWIT_CUDA is ON, but ${obstacle}.")
endif()

set(GODWIT_HAS_CUDA ON)
set(GODWIT_WORKING_NVCC ${GODWIT_NVCC} CACHE INTERNAL "")
set(CMAKE_CUDA_COMPILER ${GODWIT_NVCC})
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  godwit_cuda_architectures(architectures ${GODWIT_NVCC} ${capabilities})
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures" FORCE)
endif()

enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
endif()
# Otherwise a library's "-isystem /usr/include" reaches nvcc, and hides the C headers from libstdc++.
list(APPEND CMAKE_CUDA_IMPLICIT_INCLUDE_DIRECTORIES ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_EXTENSIONS OFF)
find_package(CUDAToolkit ${GODWIT_OLDEST_CUDA} REQUIRED)
