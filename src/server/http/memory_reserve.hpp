#pragma once

#include <chrono>
#include <new>
#include <thread>

// Ending a request takes a little memory, and is what frees the request's own. So the process sets
// some aside for when it has no other.

namespace godwit::http {

/// Sets it aside, unless that has been done or there is none to be had.
void fill_memory_reserve() noexcept;
/// Returns whether there was any to give back.
bool release_memory_reserve() noexcept;

/// Repeats `action` while it lacks memory. It gives up after a second.
void despite_shortage(const auto& action) {
  for (int tries = 0; tries < 100; ++tries) {
    try {
      return action();
    } catch (const std::bad_alloc&) {
      if (!release_memory_reserve()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

}  // namespace godwit::http
