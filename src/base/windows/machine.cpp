#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include <fmt/format.h>

#include "base/host_memory.hpp"
#include "base/pages.hpp"
#include "base/platform.hpp"
#include "base/quiet_drivers.hpp"
#include "base/system.hpp"
#include "base/windows/win32.hpp"

namespace godwit {
namespace {

/// A text in the machine's registry, or nothing.
std::string registry_text(const std::string& key, const wchar_t* name) {
  std::array<wchar_t, 256> text{};
  DWORD size = sizeof text;
  if (::RegGetValueW(HKEY_LOCAL_MACHINE, widen(key).c_str(), name, RRF_RT_REG_SZ, nullptr,
                     text.data(), &size) != ERROR_SUCCESS)
    return "";
  const std::string bytes = narrow(text.data());
  return bytes.substr(0, bytes.find_last_not_of(' ') + 1);
}

}  // namespace

int usable_cpu_count() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all);
  // Both are 0 if the process spans several groups of 64 processors.
  return allowed != 0 ? std::popcount(allowed)
                      : static_cast<int>(::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

std::string cpu_name() {
  const std::string name =
      registry_text(R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", L"ProcessorNameString");
  return name.empty() ? "CPU" : name;
}

MemoryAmount host_memory_amount() {
  MEMORYSTATUSEX status{sizeof status};
  ::GlobalMemoryStatusEx(&status);
  // The second is what may still be committed. Windows does not overcommit.
  return {status.ullTotalPhys, std::min(status.ullAvailPhys, status.ullAvailPageFile)};
}

void* map_pages(std::size_t bytes, bool) {
  return ::VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* start, std::size_t) { ::VirtualFree(start, 0, MEM_RELEASE); }

void release_unused_memory() { ::HeapCompact(::GetProcessHeap(), 0); }

std::string operating_system() {
  return "Windows build " +
         registry_text(R"(SOFTWARE\Microsoft\Windows NT\CurrentVersion)", L"CurrentBuildNumber");
}

void quiet_drivers() {}

std::string graphics_drivers() {
  std::vector<std::string> drivers;
  for (int adapter = 0; adapter < 32; ++adapter) {
    const std::string key = fmt::format(
        R"(SYSTEM\CurrentControlSet\Control\Class\{{4d36e968-e325-11ce-bfc1-08002be10318}}\{:04})",
        adapter);
    if (const std::string version = registry_text(key, L"DriverVersion"); !version.empty())
      drivers.push_back(registry_text(key, L"DriverDesc") + ' ' + version);
  }
  return fmt::format("{}", fmt::join(drivers, ", "));
}

}  // namespace godwit
