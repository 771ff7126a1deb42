#pragma once

#include "backend/cuda/kernels/kernels.hpp"

namespace godwit::cuda {

struct LaunchShape {
  dim3 grid;
  dim3 threads;
  int shared = 0;   ///< The bytes of dynamic_shared().
  int cluster = 1;  ///< Blocks along x.
  /// Whether to keep a large L1 cache, whose size also bounds the loads in flight. Otherwise the
  /// carve-out goes to shared memory, so that the kernel can be resident beside the matmuls. It
  /// must be the same for every launch of a kernel.
  bool cached = false;
  /// Whether all blocks must be resident at once, because they wait for one another.
  bool cooperative = false;
};

/// Does nothing for an empty grid.
void start_kernel(Queue queue, const void* kernel, const LaunchShape& shape, void** arguments);

}  // namespace godwit::cuda
