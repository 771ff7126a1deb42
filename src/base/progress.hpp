#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace godwit {

/// Called with the bytes done so far in a long task. May be empty. An exception from it ends the
/// task.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

/// As in "382 MB" or "14.4 GB"; the units are decimal.
std::string format_bytes(std::uint64_t bytes);

}  // namespace godwit
