#pragma once

#include <memory>

#include "graph/device.hpp"

namespace godwit::cuda {

/// These run what a lesser machine would.
struct Options {
  bool blas = true;                ///< cuBLASLt for products of many rows.
  int newest_architecture = 1000;  ///< 80 leaves out the kernels and launches that need sm_90.
  bool hopper = true;  ///< The kernels for sm_90 alone, which sm_100 and sm_120 lack too.
};

/// Adds the GPUs that can run the kernels, or else why there are none.
void enumerate(DeviceList& list);

/// `ordinal` is the N of a listed "cuda:N".
std::shared_ptr<Device> open(int ordinal, const Options& options = {});

}  // namespace godwit::cuda
