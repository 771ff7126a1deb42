#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <type_traits>

#include <cuda_runtime_api.h>

#include "backend/cuda/blas.hpp"
#include "backend/cuda/check.hpp"
#include "backend/cuda/device.hpp"

namespace godwit::cuda {

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { Destroy(handle); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
using DeviceMemory = Owned<std::byte*, cudaFree>;
/// Host memory that kernels can address.
using PinnedMemory = Owned<std::byte*, cudaFreeHost>;

/// What the weights and executors of one GPU share. The back end never uses the default stream or
/// cudaDeviceSynchronize, which would break a capture on another thread. Freeing memory does wait.
class Context {
 public:
  Context(int ordinal, const Options& options);

  /// Makes this the calling thread's GPU. Every entry point of the back end calls it first.
  void activate() const;

  [[nodiscard]] Stream make_stream() const;
  [[nodiscard]] Event make_event() const;
  [[nodiscard]] DeviceMemory allocate_zeroed(std::size_t bytes) const;
  [[nodiscard]] PinnedMemory allocate_pinned(std::size_t bytes) const;

  /// Throws OutOfMemory unless there is room to load kernels. They load at their first use, and one
  /// that has failed to stays unusable for the life of the process.
  void require_room_for_kernels() const;

  /// For transfers that need no ordering with steps.
  [[nodiscard]] cudaStream_t setup_stream() const { return setup_stream_.get(); }
  /// Lends device memory to work that `use` puts on setup_stream().
  void with_staging(std::size_t bytes, const std::function<void(std::byte*)>& use) const;
  /// Null without cuBLASLt.
  [[nodiscard]] const Blas* blas() const { return blas_.get(); }
  /// The newest architecture that the kernels may use, such as 80.
  [[nodiscard]] int architecture() const { return architecture_; }
  /// Whether the sm_90a kernels can run.
  [[nodiscard]] bool is_hopper() const { return hopper_; }
  [[nodiscard]] int ordinal() const { return ordinal_; }
  /// Whether the driver maps memory page by page. On some virtual GPUs it does not.
  [[nodiscard]] bool can_page() const { return pages_; }
  [[nodiscard]] int sm_count() const { return sm_count_; }
  /// Whether it has cooperative launches.
  [[nodiscard]] bool can_cooperate() const { return cooperates_; }
  [[nodiscard]] int l2_bytes() const { return l2_bytes_; }
  /// The most shared memory of one block.
  [[nodiscard]] int shared_bytes() const { return shared_bytes_; }

 private:
  int ordinal_;
  int sm_count_ = 0;
  int l2_bytes_ = 0;
  int shared_bytes_ = 0;
  int architecture_ = 0;
  bool hopper_ = false;
  bool cooperates_ = false;
  bool pages_ = false;
  Stream setup_stream_;
  std::unique_ptr<Blas> blas_;
  mutable std::mutex staging_mutex_;
  mutable DeviceMemory staging_;
  mutable std::size_t staging_bytes_ = 0;
};

/// The memory behind a Workspace.
class OwnedWorkspace {
 public:
  explicit OwnedWorkspace(const Context& context)
      : memory_(context.allocate_zeroed(kWorkspaceBytes)),
        arrivals_(context.allocate_zeroed(kMostSplitBlocks * sizeof(unsigned))) {}

  [[nodiscard]] Workspace view() const {
    return {memory_.get(), reinterpret_cast<unsigned*>(arrivals_.get())};
  }

 private:
  DeviceMemory memory_, arrivals_;
};

}  // namespace godwit::cuda
