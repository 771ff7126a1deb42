#pragma once

#include <atomic>
#include <mutex>
#include <utility>

#include "backend/webgpu/native/adapters.hpp"

namespace godwit::webgpu {

/// A wgpu device, and what has gone wrong with it.
class NativeSession {
 public:
  explicit NativeSession(const NativeAdapter& adapter);
  NativeSession(const NativeSession&) = delete;
  NativeSession& operator=(const NativeSession&) = delete;
  ~NativeSession();

  [[nodiscard]] WGPUDevice device() const { return device_; }
  [[nodiscard]] WGPUQueue queue() const { return queue_; }

  /// Throws the error of this thread's latest calls, if any, or the error that ended the session.
  void check(std::string_view action);

  /// Ends the session, keeping the first error. wgpu may be corrupt, so nothing more is released.
  void end(std::exception_ptr error);
  void end_as_lost();
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] std::exception_ptr error() const;

 private:
  std::string name_;
  std::atomic<bool> ended_ = false;
  mutable std::mutex mutex_;
  std::exception_ptr error_;
  WGPUDevice device_ = nullptr;
  WGPUQueue queue_ = nullptr;
};

template <class Handle>
class Owned {
 public:
  /// Takes what a call returned, and throws if that call failed.
  Owned(const std::shared_ptr<NativeSession>& session, Handle handle, void (*release)(Handle),
        std::string_view action)
      : handle_(handle, {session, release}) {
    session->check(action);
  }

  [[nodiscard]] Handle get() const { return handle_.get(); }

 private:
  struct Release {
    std::shared_ptr<NativeSession> session;
    void (*release)(Handle);

    void operator()(Handle handle) const {
      if (!session->ended()) release(handle);
    }
  };

  std::unique_ptr<std::remove_pointer_t<Handle>, Release> handle_;
};

struct Buffer {
  Owned<WGPUBuffer> handle;
};

struct Pipeline {
  Owned<WGPUBindGroupLayout> layout;
  Owned<WGPUComputePipeline> handle;
};

struct BindGroup {
  Owned<WGPUBindGroup> handle;
};

struct Encoded {
  Owned<WGPUCommandBuffer> handle;
};

/// Throws OutOfMemory.
Range make_buffer(const std::shared_ptr<NativeSession>& session, std::uint64_t bytes,
                  WGPUBufferUsage usage);

}  // namespace godwit::webgpu
