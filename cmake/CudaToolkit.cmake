# What a CUDA toolkit can build for this machine's GPUs. Capabilities are written as in 86.

set(GODWIT_OLDEST_CUDA 12.3)
set(GODWIT_OLDEST_GPU 75)

# godwit_cuda_obstacle(<result> <nvcc>)
#
# Says why that compiler cannot build the kernels, or gives nothing if it can.
function(godwit_cuda_obstacle result nvcc)
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(version MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_LESS GODWIT_OLDEST_CUDA)
    set(${result} "${nvcc} is of CUDA ${CMAKE_MATCH_1}, and the kernels need ${GODWIT_OLDEST_CUDA} \
or later. Install a newer toolkit, or give its folder in CUDA_HOME" PARENT_SCOPE)
    return()
  endif()

  # CMake's own test of a compiler cannot fail without ending the configuration.
  if(NOT DEFINED CMAKE_CUDA_FLAGS)
    set(CMAKE_CUDA_FLAGS "$ENV{CUDAFLAGS}")
  endif()
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_CUDA_FLAGS}")
  if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
    list(APPEND flags -ccbin $ENV{CUDAHOSTCXX})
  elseif(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  set(trial ${CMAKE_BINARY_DIR}/CMakeFiles/cuda_trial)
  file(WRITE ${trial}.cu "#include <cublasLt.h>\n#include <span>\n\
__global__ void kernel(std::span<int>) {}\n")
  execute_process(COMMAND ${nvcc} ${flags} -std=c++20 -c ${trial}.cu -o ${trial}.o
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  set(${result} "" PARENT_SCOPE)
  if(NOT status EQUAL 0)
    string(REGEX MATCH "[^\n]*(error|fatal)[^\n]*|$" reason "${output}\nerror: ${status}")
    set(${result} "${nvcc} cannot compile a small C++20 kernel (${reason}). Install the whole \
toolkit, or name a host compiler that it supports in CUDAHOSTCXX" PARENT_SCOPE)
  endif()
endfunction()

# godwit_cuda_architectures(<result> <nvcc> <capability>...)
#
# CMAKE_CUDA_ARCHITECTURES for those GPUs, or with none, for each generation that nvcc knows.
function(godwit_cuda_architectures result nvcc)
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  set(capabilities ${ARGN})
  if(NOT capabilities)
    foreach(capability 75 80 90 100 120)
      if(capability IN_LIST known)
        list(APPEND capabilities ${capability})
      endif()
    endforeach()
  endif()

  set(architectures "")
  foreach(capability IN LISTS capabilities)
    # The machine code of a generation's first GPU runs on all of that generation.
    math(EXPR first "${capability} / 10 * 10")
    if(capability IN_LIST known)
      list(APPEND architectures ${capability})
    elseif(first IN_LIST known)
      list(APPEND architectures ${first})
    else()
      foreach(older 120 100 89)
        if(older LESS capability AND older IN_LIST known)
          list(APPEND architectures ${older}-virtual)
          break()
        endif()
      endforeach()
    endif()
  endforeach()
  # Before 12.8, the PTX for sm_90 has a copy that sm_120 leaves to the driver: see load_bytes().
  if(NOT 120 IN_LIST known)
    list(TRANSFORM architectures REPLACE "^90$" 90-real)
  endif()
  list(REMOVE_DUPLICATES architectures)
  set(${result} ${architectures} PARENT_SCOPE)
endfunction()
