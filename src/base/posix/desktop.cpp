#include "base/desktop.hpp"

#include <array>
#include <thread>

#include <spawn.h>
#include <sys/wait.h>

extern "C" char** environ;  // macOS declares it in no header.

namespace godwit {

void prepare_console() {}

bool has_own_console() { return false; }

bool open_in_browser(const std::string& url) {
#ifdef __APPLE__
  std::string opener = "open";
#else
  std::string opener = "xdg-open";
#endif
  std::string page = url;
  const std::array<char*, 3> arguments{opener.data(), page.data(), nullptr};
  pid_t child = 0;
  if (::posix_spawnp(&child, opener.c_str(), nullptr, nullptr, arguments.data(), environ) != 0)
    return false;
  std::thread([child] { ::waitpid(child, nullptr, 0); }).detach();
  return true;
}

}  // namespace godwit
