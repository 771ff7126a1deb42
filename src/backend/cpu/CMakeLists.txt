godwit_layer(cpu USES graph SOURCES
  device.cpp
  executor.cpp
  forward.cpp
  gemm.cpp
  instruction_set.cpp
  kernels_avx2.cpp
  kernels_avx512.cpp
  kernels_neon.cpp
  kernels_portable.cpp
  layout.cpp
  matmul.cpp
  sampler.cpp
  weight.cpp)
