#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace godwit {

/// An environment variable's value; an empty one counts as unset.
std::optional<std::string> environment(const char* name);
/// Whether the variable is set, and to nothing.
bool is_empty_in_environment(const char* name);

/// The processors that this process may use, after affinity and container quotas. At least 1.
int usable_cpu_count();
std::string cpu_name();

struct MemoryAmount {
  std::uint64_t total = 0;
  std::uint64_t available = 0;  ///< What can be allocated now without swapping or being killed.
};

/// Host memory, within the limits of the container and the process.
MemoryAmount host_memory_amount();

/// Raises the limit on open files to `wanted` if the system allows, and returns the new limit.
std::int64_t raise_open_file_limit(std::int64_t wanted);

enum class StandardStream { Input, Output, Error };

bool is_terminal(StandardStream stream);
/// The width of the terminal on standard error, or 80.
int terminal_columns();

}  // namespace godwit
