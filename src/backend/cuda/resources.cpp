#include "backend/cuda/resources.hpp"

#include <algorithm>

#include "backend/cuda/driver.hpp"
#include "backend/cuda/kernels/kernels.hpp"
#include "base/error.hpp"
#include "base/progress.hpp"

namespace godwit::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation) {
    fail(ErrorCode::OutOfMemory,
         "CUDA ran out of memory trying to {}. Use a smaller model, batch or --token-chunk-size, "
         "or stop other programs on the GPU.",
         action);
  }
  fail(ErrorCode::Device,
       "CUDA failed to {}: {}. Check the GPU with nvidia-smi, or use --device cpu.", action,
       cudaGetErrorString(status));
}

Context::Context(int ordinal, const Options& options) : ordinal_(ordinal) {
  activate();
  architecture_ = std::min(compiled_architecture(), options.newest_architecture);
  const auto attribute = [ordinal](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, ordinal), "describe a GPU");
    return value;
  };
  sm_count_ = attribute(cudaDevAttrMultiProcessorCount);
  l2_bytes_ = attribute(cudaDevAttrL2CacheSize);
  cooperates_ = attribute(cudaDevAttrCooperativeLaunch) != 0;
  hopper_ =
      options.hopper && attribute(cudaDevAttrComputeCapabilityMajor) == 9 && architecture_ == 90;
  // Another GPU's kernels get the shared memory that every GPU from sm_80 on has.
  const bool own_kernels = architecture_ == compiled_architecture() && options.hopper;
  shared_bytes_ = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  if (!own_kernels) shared_bytes_ = std::min(shared_bytes_, 99 << 10);
  int pages = 0;
  if (const auto ask = Driver::get().attribute)
    ask(&pages, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, ordinal);
  pages_ = pages != 0;
  load_samplers();
  load_pooling();
  load_state_copies();
  setup_stream_ = make_stream();
  if (options.blas) blas_ = Blas::open();
}

void Context::activate() const { check(cudaSetDevice(ordinal_), "select the GPU"); }

void Context::require_room_for_kernels() const {
  constexpr std::size_t kRoom = 128 << 20;
  std::size_t available = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&available, &total), "measure free memory");
  if (available < kRoom) check(cudaErrorMemoryAllocation, "prepare a step");
}

void Context::with_staging(std::size_t bytes, const std::function<void(std::byte*)>& use) const {
  const std::lock_guard lock(staging_mutex_);
  if (staging_bytes_ < bytes) {
    staging_ = allocate_zeroed(bytes);
    staging_bytes_ = bytes;
  }
  use(staging_.get());
}

Stream Context::make_stream() const {
  activate();
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream(stream);
}

Event Context::make_event() const {
  activate();
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return Event(event);
}

DeviceMemory Context::allocate_zeroed(std::size_t bytes) const {
  activate();
  void* address = nullptr;
  check(cudaMalloc(&address, bytes), fmt::format("allocate {}", format_bytes(bytes)).c_str());
  DeviceMemory memory(static_cast<std::byte*>(address));
  check(cudaMemsetAsync(address, 0, bytes, setup_stream()), "clear memory");
  check(cudaStreamSynchronize(setup_stream()), "clear memory");
  return memory;
}

PinnedMemory Context::allocate_pinned(std::size_t bytes) const {
  activate();
  void* address = nullptr;
  check(cudaHostAlloc(&address, bytes, cudaHostAllocMapped),
        fmt::format("pin {} of host memory", format_bytes(bytes)).c_str());
  return PinnedMemory(static_cast<std::byte*>(address));
}

}  // namespace godwit::cuda
