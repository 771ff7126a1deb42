#pragma once

#include <memory>

#include "graph/device.hpp"

namespace godwit::cuda {

/// Turning these off runs what a machine without them would.
struct Options {
  bool blas = true;     ///< cuBLASLt for products of many rows.
  bool overlap = true;  ///< From sm_90 on, each kernel starts loading weights before the last ends.
};

/// Adds the GPUs that can run the kernels, or else why there are none.
void enumerate(DeviceList& list);

/// `ordinal` is the N of a listed "cuda:N".
std::shared_ptr<Device> open(int ordinal, const Options& options = {});

}  // namespace godwit::cuda
