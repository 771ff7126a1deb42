#include "base/pages.hpp"

#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/host_memory.hpp"

namespace godwit {

void* map_pages(std::size_t bytes, [[maybe_unused]] bool huge) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
// Emscripten's madvise() only logs an error.
#if defined(MADV_HUGEPAGE) && !defined(__EMSCRIPTEN__)
  if (huge) ::madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return start;
}

void unmap_pages(void* start, std::size_t bytes) { ::munmap(start, bytes); }

void release_unused_memory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

}  // namespace godwit
