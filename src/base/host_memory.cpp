#include "base/host_memory.hpp"

#include <algorithm>
#include <cstdint>

#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/error.hpp"
#include "base/integer.hpp"
#include "base/progress.hpp"

namespace godwit {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kAlignment = 128;

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(std::size_t bytes) {
  const std::size_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
  const std::size_t mapped = bytes + alignment;
  void* start = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    fail(ErrorCode::OutOfMemory,
         "the system refused {} of memory. Close other programs, or use a smaller model.",
         format_bytes(bytes));
  }
// Emscripten's madvise() only logs an error.
#if defined(MADV_HUGEPAGE) && !defined(__EMSCRIPTEN__)
  if (bytes >= kHugePage) ::madvise(start, mapped, MADV_HUGEPAGE);
#endif
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  return {static_cast<std::byte*>(start) + (round_up(address, alignment) - address),
          [start, mapped](std::byte*) { ::munmap(start, mapped); }};
}

void release_unused_memory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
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
