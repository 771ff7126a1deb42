#include <algorithm>
#include <array>
#include <thread>

#include <mach/mach.h>
#include <sys/sysctl.h>

#include "base/platform.hpp"
#include "base/quiet_drivers.hpp"
#include "base/system.hpp"

namespace godwit {
namespace {

/// Zeroed if the system has no such setting.
template <class Value>
Value setting(const char* name) {
  Value value{};
  std::size_t size = sizeof value;
  return ::sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : Value{};
}

std::string text_setting(const char* name) { return setting<std::array<char, 256>>(name).data(); }

}  // namespace

int usable_cpu_count() {
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

std::string cpu_name() {
  const std::string name = text_setting("machdep.cpu.brand_string");
  return name.empty() ? "CPU" : name;
}

MemoryAmount host_memory_amount() {
  const auto total = setting<std::uint64_t>("hw.memsize");
  static const mach_port_t host = ::mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  ::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
  // Cached files and purgeable pages are given up on demand.
  const std::uint64_t used = (std::uint64_t{pages.internal_page_count} - pages.purgeable_count +
                              pages.wire_count + pages.compressor_page_count) *
                             vm_kernel_page_size;
  return {total, total - std::min(total, used)};
}

void quiet_drivers() {}

// Metal's drivers are part of the system.
std::string graphics_drivers() { return "macOS build " + text_setting("kern.osversion"); }

}  // namespace godwit
