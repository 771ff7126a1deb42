if(NOT GODWIT_HAS_CUDA)
  godwit_layer(cuda USES graph SOURCES absent.cpp)
  return()
endif()

godwit_layer(cuda USES graph SOURCES
  blas.cpp
  device.cpp
  executor.cpp
  host_call.cpp
  job.cpp
  packed_products.cpp
  readout.cpp
  recorder.cpp
  resources.cpp
  slots.cpp
  weight.cpp
  kernels/dense.cu
  kernels/packed_dense.cu
  kernels/packed_sparse.cu
  kernels/rows.cu
  kernels/sample.cu
  kernels/scans.cu
  kernels/sparse.cu
  kernels/tiled.cu
  kernels/wkv7.cu)
# The static runtime and a cuBLASLt opened at run time let the program start without either.
target_link_libraries(godwit_cuda PRIVATE CUDA::cudart_static)
target_compile_definitions(godwit_cuda PRIVATE GODWIT_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
if(GODWIT_WERROR)
  target_compile_options(godwit_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers,-Werror>")
endif()
