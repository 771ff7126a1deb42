#pragma once

#include <cstddef>

// Memory straight from the system. For use inside base/ only.

namespace godwit {

/// Zeroed pages, or null. `huge` asks for huge ones, where the system gives them to any program.
void* map_pages(std::size_t bytes, bool huge);
void unmap_pages(void* start, std::size_t bytes);

}  // namespace godwit
