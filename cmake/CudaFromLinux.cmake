# CUDA for Windows, built on Linux with the device code of a Linux build. tools/release.sh sets:
#
#   GODWIT_KERNELS_FROM  the folder of that build
#   GODWIT_CUDA_CLANG    a Clang that has CUDA's support, for this target and its standard library
#   GODWIT_CUDA_RUNTIME  NVIDIA's cudart DLL, of the same version as that build's toolkit

load_cache(${GODWIT_KERNELS_FROM} READ_WITH_PREFIX linux_ CUDA_cudart_static_LIBRARY)
cmake_path(GET linux_CUDA_cudart_static_LIBRARY PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
set(GODWIT_CUDA_INCLUDE ${toolkit}/include ${toolkit}/include/cccl)

# godwit_reuse_kernels(<target> <file>...)
#
# Builds the target's .cu files, and these further ones of godwit_hopper, without nvcc.
function(godwit_reuse_kernels target)
  get_target_property(files ${target} SOURCES)
  list(FILTER files INCLUDE REGEX "\\.cu$")
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(script ${PROJECT_SOURCE_DIR}/tools/release/cuda_host.py)
  set(includes $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  set(definitions $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  list(TRANSFORM GODWIT_CUDA_INCLUDE PREPEND -isystem OUTPUT_VARIABLE toolkit_flags)
  foreach(file IN LISTS files ARGN)
    set(owner ${target})
    if(file IN_LIST ARGN)
      set(owner godwit_hopper)
    endif()
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    set(linux ${GODWIT_KERNELS_FROM}/${folder}/CMakeFiles/${owner}.dir/${file}.o)
    string(MAKE_C_IDENTIFIER ${file} name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.obj)
    # The Linux object depends on every header that this does.
    add_custom_command(OUTPUT ${object}
      COMMAND python3 ${script} ${source} ${linux} ${object} ${GODWIT_CUDA_CLANG} -O2 -DNDEBUG
              "-D$<JOIN:${definitions},;-D>" "-I$<JOIN:${includes},;-I>" ${toolkit_flags}
      DEPENDS ${linux} ${script}
      COMMENT "Compiling the host code of ${file}"
      COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(${target} PRIVATE ${object})
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE ${GODWIT_CUDA_INCLUDE})
  target_link_libraries(${target} PRIVATE ${GODWIT_CUDA_RUNTIME})
endfunction()
