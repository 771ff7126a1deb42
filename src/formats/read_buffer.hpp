#pragma once

#include <functional>

#include "base/byte_source.hpp"
#include "base/thread_pool.hpp"

namespace godwit {

/// Reads one large tensor after another into the same memory, on all threads of a pool.
class ReadBuffer {
 public:
  /// Small enough that a piece is still in the core's cache when the observer gets it.
  static constexpr std::uint64_t kPieceBytes = 256 << 10;

  /// Gets each piece with its offset in the source, on the thread that read it.
  using Observer = std::function<void(std::uint64_t offset, std::span<const std::byte> piece)>;

  explicit ReadBuffer(ThreadPool& pool) : pool_(pool) {}

  /// The next call overwrites the result.
  Bytes read(const ByteSource& source, std::uint64_t offset, std::uint64_t length,
             const Observer& observe);

 private:
  ThreadPool& pool_;
  std::shared_ptr<std::byte> memory_;
  std::uint64_t capacity_ = 0;
};

}  // namespace godwit
