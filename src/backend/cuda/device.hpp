#pragma once

#include <memory>

#include "graph/device.hpp"

namespace godwit::cuda {

/// For tests and benchmarks: these select the code paths of older or other GPUs.
struct Options {
  bool blas = true;                ///< Use cuBLASLt for GEMMs.
  int newest_architecture = 1000;  ///< 80 leaves out the kernels and launches that need sm_90.
  bool hopper = true;              ///< Use the sm_90a kernels, which sm_100 and sm_120 cannot run.
};

/// Lists the GPUs that can run the kernels, or the reason why there are none.
void enumerate(DeviceList& list);

/// `ordinal` is the N of a listed "cuda:N".
std::shared_ptr<Device> open(int ordinal, const Options& options = {});

}  // namespace godwit::cuda
