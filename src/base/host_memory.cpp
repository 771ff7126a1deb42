#include "base/host_memory.hpp"

#include <algorithm>
#include <cstdint>

#include "base/error.hpp"
#include "base/integer.hpp"
#include "base/pages.hpp"
#include "base/progress.hpp"

namespace godwit {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kAlignment = 128;

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(std::size_t bytes) {
  const std::size_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
  const std::size_t mapped = bytes + alignment;
  void* start = map_pages(mapped, bytes >= kHugePage);
  if (start == nullptr) {
    fail(ErrorCode::OutOfMemory,
         "the system refused {} of memory. Close other programs, or use a smaller model.",
         format_bytes(bytes));
  }
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  return {static_cast<std::byte*>(start) + (round_up(address, alignment) - address),
          [start, mapped](std::byte*) { unmap_pages(start, mapped); }};
}

std::shared_ptr<std::byte> HostArena::allocate(std::size_t bytes) {
  constexpr std::size_t kBlock = 32 * kHugePage;
  bytes = round_up(bytes, kAlignment);
  if (bytes > kBlock / 8) return allocate_zeroed(bytes);

  const std::lock_guard lock(mutex_);
  std::shared_ptr<std::byte> block = block_.lock();
  if (!block || used_ + bytes > kBlock) {
    block = allocate_zeroed(kBlock);
    block_ = block;
    used_ = 0;
  }
  std::byte* start = block.get() + used_;
  used_ += bytes;
  return {block, start};
}

}  // namespace godwit
