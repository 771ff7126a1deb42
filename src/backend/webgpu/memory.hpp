#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

#include "backend/webgpu/gpu.hpp"

namespace godwit::webgpu {

/// Every offset and stride is a multiple of this, the size of a vec4f.
inline constexpr std::uint64_t kQuadBytes = 16;

/// Rows of values within a buffer, which kernels bind as a whole.
struct Rows {
  Range buffer;
  std::uint64_t offset = 0;
  std::uint64_t stride = 0;  ///< In bytes. With 0, all rows are the same one.

  [[nodiscard]] Range range(std::uint64_t first, std::uint64_t count) const {
    return buffer.part(offset + first * stride, count * stride);
  }
};

/// Rows of floats are padded with zeros to this stride, and matmuls read the padding.
std::uint64_t stride_of(int width);

/// Suballocates small zeroed buffers from blocks, so that a kernel reaches many through one
/// binding. A block is freed with its last allocation.
class Arena {
 public:
  /// While the blocks stay in use, each is twice as large as the last.
  Arena(Gpu& gpu, std::uint64_t first_block, std::uint64_t largest_block)
      : gpu_(gpu),
        first_block_(std::min(first_block, largest_block)),
        largest_block_(largest_block) {}

  /// An allocation that is large relative to a block gets its own buffer.
  Rows allocate(std::uint64_t rows, std::uint64_t stride);

 private:
  Gpu& gpu_;
  std::uint64_t first_block_;
  std::uint64_t largest_block_;
  std::mutex mutex_;
  std::weak_ptr<Buffer> block_;
  std::uint64_t block_bytes_ = 0;
  std::uint64_t used_ = 0;
};

/// An asynchronous read-back.
class Download {
 public:
  Download(Gpu& gpu, std::vector<Range> ranges);

  /// Blocks until the bytes have arrived.
  [[nodiscard]] std::span<const std::byte> bytes() const;

 private:
  struct Arrival {
    std::vector<std::byte> bytes;
    std::exception_ptr error;
    std::atomic<bool> done = false;
  };

  Gpu* gpu_;
  std::shared_ptr<Arrival> arrival_ = std::make_shared<Arrival>();
};

/// Fills the ranges in turn: the reverse of a Download.
void write_across(Gpu& gpu, std::span<const Range> ranges, std::span<const std::byte> bytes);

template <class T>
std::vector<std::byte> bytes_of(const std::vector<T>& values) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace godwit::webgpu
