#include "backend/cuda/kernels/launch.hpp"

#include <array>

#include "backend/cuda/check.hpp"

namespace godwit::cuda {
namespace {

void set_carveout(const void* kernel, const LaunchShape& shape) {
  constexpr const char* kAction = "give a kernel its shared memory";
  cudaFuncAttributes now{};
  check(cudaFuncGetAttributes(&now, kernel), kAction);
  int wanted = shape.cached ? cudaSharedmemCarveoutDefault : cudaSharedmemCarveoutMaxShared;
  if (now.preferredShmemCarveout != wanted) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, wanted),
          kAction);
  }
  if (shape.shared <= now.maxDynamicSharedSizeBytes) return;
  // Opt in to the maximum, since another thread may be about to launch this kernel with more.
  int device = 0;
  int most = 0;
  check(cudaGetDevice(&device), kAction);
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device), kAction);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             most - static_cast<int>(now.sharedSizeBytes)),
        kAction);
}

}  // namespace

void start_kernel(Queue queue, const void* kernel, const LaunchShape& shape, void** arguments) {
  if (shape.grid.x == 0 || shape.grid.y == 0) return;
  set_carveout(kernel, shape);
  std::array<cudaLaunchAttribute, 3> attributes{};
  unsigned count = 0;
  if (queue.overlap) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
  }
  if (shape.cooperative) {
    attributes[count].id = cudaLaunchAttributeCooperative;
    attributes[count++].val.cooperative = 1;
  }
  const cudaLaunchConfig_t config{
      shape.grid,   shape.threads,     static_cast<std::size_t>(shape.shared),
      queue.stream, attributes.data(), count};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launch a kernel");
}

}  // namespace godwit::cuda
