#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

namespace godwit {

/// Zeroed memory, aligned to at least 128 bytes. Large blocks ask for huge pages.
/// Throws OutOfMemory.
std::shared_ptr<std::byte> allocate_zeroed(std::size_t bytes);

/// Returns the heap's free pages to the operating system.
void release_unused_memory();

/// Cuts allocations out of large blocks, so that those smaller than a huge page get huge pages
/// too. A block is freed with the last allocation in it. Thread-safe.
class HostArena {
 public:
  /// As allocate_zeroed().
  std::shared_ptr<std::byte> allocate(std::size_t bytes);

 private:
  std::mutex mutex_;
  std::weak_ptr<std::byte> block_;
  std::size_t used_ = 0;
};

}  // namespace godwit
