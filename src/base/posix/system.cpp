#include "base/system.hpp"

#include <algorithm>
#include <cstdlib>

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace godwit {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool is_empty_in_environment(const char* name) {
  return std::getenv(name) != nullptr && !environment(name);
}

std::int64_t raise_open_file_limit(std::int64_t wanted) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= static_cast<rlim_t>(wanted))
    return wanted;
  const rlimit raised{std::min(static_cast<rlim_t>(wanted), limit.rlim_max), limit.rlim_max};
  return static_cast<std::int64_t>(
      (setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit).rlim_cur);
}

bool is_terminal(StandardStream stream) { return ::isatty(static_cast<int>(stream)) == 1; }

int terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace godwit
