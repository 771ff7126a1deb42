#pragma once

#include <algorithm>

#include "backend/cpu/kernels.hpp"
#include "base/host_memory.hpp"
#include "base/integer.hpp"
#include "base/thread_pool.hpp"

namespace godwit::cpu {

/// What the weights and executors of one device share.
struct Context {
  Context(const Kernels& chosen, int threads) : kernels(chosen), pool(threads) {}

  const Kernels& kernels;
  ThreadPool pool;
  HostArena arena;
};

/// Owns the zero-initialised memory of some Rows.
class Buffer {
 public:
  Buffer() = default;
  Buffer(int rows, int width);

  /// Grows if necessary, which discards the contents.
  void reserve(int rows, int width) {
    if (rows > capacity_ || width > width_)
      *this = Buffer(std::max(rows, capacity_), std::max(width, width_));
  }
  [[nodiscard]] Rows rows() const { return {reinterpret_cast<float*>(memory_.get()), stride_}; }

 private:
  int capacity_ = 0;
  int width_ = 0;
  std::ptrdiff_t stride_ = 0;
  std::shared_ptr<std::byte> memory_;
};

// The extra cache line keeps the rows of a tile out of each other's cache sets.
inline Buffer::Buffer(int rows, int width)
    : capacity_(rows),
      width_(width),
      stride_(round_up(width, kRowPadding) + 16),
      memory_(allocate_zeroed(rows * stride_ * sizeof(float))) {}

}  // namespace godwit::cpu
