#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace godwit {

/// Told how many bytes of a long task are done. May be empty. An exception from it ends the task.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

/// As in "382 MB" or "14.4 GB"; the units are decimal.
std::string format_bytes(std::uint64_t bytes);

}  // namespace godwit
