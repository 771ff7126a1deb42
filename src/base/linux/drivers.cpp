#include <algorithm>
#include <array>
#include <cstdarg>
#include <fstream>
#include <mutex>

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/platform.hpp"
#include "base/quiet_drivers.hpp"
#include "base/shared_library.hpp"
#include "base/system.hpp"

namespace godwit {
namespace {

void silence_wayland() {
  using Log = void (*)(const char*, std::va_list);
  void (*set_log)(Log) = nullptr;
  const auto library = SharedLibrary::open(std::array{std::string("libwayland-client.so.0")});
  if (library && library->bind(set_log, "wl_log_set_handler_client"))
    set_log([](const char*, std::va_list) {});
}

/// When any of these files or folders was last changed, in seconds since 1970.
std::int64_t last_change(std::initializer_list<const char*> paths) {
  std::int64_t latest = 0;
  for (const char* path : paths) {
    struct stat status{};
    if (::stat(path, &status) == 0) latest = std::max<std::int64_t>(latest, status.st_mtime);
  }
  return latest;
}

}  // namespace

void quiet_drivers() {
  // Mesa's layer asks Wayland which GPU drives the screen, and Wayland's library complains.
  static std::once_flag once;
  if (!environment("XDG_RUNTIME_DIR") && !environment("WAYLAND_DISPLAY"))
    std::call_once(once, silence_wayland);
}

std::string graphics_drivers() {
  std::string nvidia;
  std::ifstream("/sys/module/nvidia/version") >> nvidia;
  // Installing a Vulkan driver replaces its manifest. Under WSL, Windows supplies the library.
  return fmt::format("{}installed at {}", nvidia.empty() ? "" : "NVIDIA " + nvidia + ", ",
                     last_change({"/etc/vulkan/icd.d", "/usr/share/vulkan/icd.d",
                                  "/usr/lib/wsl/lib/libcuda.so.1"}));
}

}  // namespace godwit
