if(NOT GODWIT_HAS_CUDA)
  godwit_layer(cuda USES graph SOURCES absent.cpp)
  return()
endif()

godwit_layer(cuda USES graph SOURCES
  blas.cpp
  device.cpp
  driver.cpp
  executor.cpp
  hopper_matmul.cpp
  host_call.cpp
  input_parts.cpp
  lowering.cpp
  matmul.cpp
  megakernel.cpp
  paged_memory.cpp
  prefetch_planner.cpp
  quantised_matmul.cpp
  readout.cpp
  recorder.cpp
  resources.cpp
  slots.cpp
  step_job.cpp
  weight.cpp
  kernels/chunks_prepare6.cu
  kernels/chunks_prepare7.cu
  kernels/chunks_scan.cu
  kernels/dequantise.cu
  kernels/gather_gemv.cu
  kernels/gemm.cu
  kernels/gemv.cu
  kernels/heads.cu
  kernels/hopper/tensor_map.cpp
  kernels/launch.cpp
  kernels/megakernel.cu
  kernels/mix.cu
  kernels/pack.cu
  kernels/quantised_gather.cu
  kernels/quantised_gemm.cu
  kernels/rows.cu
  kernels/sample.cu
  kernels/scans.cu
  kernels/sparse.cu
  kernels/wkv7.cu)
target_compile_definitions(godwit_cuda PRIVATE GODWIT_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")

# These take sm_90's own instructions, whichever architectures the rest is built for.
set(hopper kernels/hopper/gather_gemv.cu kernels/hopper/persistent_gemm.cu
  kernels/hopper/quantised_gemm.cu kernels/hopper/split_k_gemm.cu)
if(GODWIT_KERNELS_FROM)
  godwit_reuse_kernels(godwit_cuda ${hopper})
  return()
endif()

add_library(godwit_hopper OBJECT ${hopper})
set_target_properties(godwit_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(godwit_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
target_link_libraries(godwit_hopper PRIVATE godwit_graph)
target_sources(godwit_cuda PRIVATE $<TARGET_OBJECTS:godwit_hopper>)

# The static runtime and a cuBLASLt opened at run time let the program start without either.
target_link_libraries(godwit_cuda PRIVATE CUDA::cudart_static)
if(GODWIT_WERROR)
  foreach(target godwit_cuda godwit_hopper)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers,-Werror>")
  endforeach()
endif()
