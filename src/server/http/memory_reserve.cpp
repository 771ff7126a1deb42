#include "server/http/memory_reserve.hpp"

#include <memory>
#include <mutex>
#include <utility>

#include "base/host_memory.hpp"

namespace godwit::http {
namespace {

constexpr std::size_t kReserveBytes = 2 << 20;

std::mutex reserve_mutex;
/// Whole pages that are never touched, so that any thread can have them once they are freed.
std::shared_ptr<std::byte> reserve;

}  // namespace

void fill_memory_reserve() noexcept try {
  const std::lock_guard lock(reserve_mutex);
  if (!reserve) reserve = allocate_zeroed(kReserveBytes);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next request tries again.
}

bool release_memory_reserve() noexcept {
  const std::lock_guard lock(reserve_mutex);
  return std::exchange(reserve, nullptr) != nullptr;
}

}  // namespace godwit::http
