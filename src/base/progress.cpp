#include "base/progress.hpp"

#include <fmt/core.h>

namespace godwit {

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / 1000;
  const char* unit = "kMGTPE";
  for (; value >= 999.5; ++unit) value /= 1000;
  return fmt::format("{:.{}f} {}B", value, value < 99.95 ? 1 : 0, *unit);
}

}  // namespace godwit
