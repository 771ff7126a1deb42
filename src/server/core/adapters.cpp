#include "server/core/adapters.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/error.hpp"

namespace godwit::server {
namespace {

constexpr std::string_view kAdapterPrefix = "adapter:";

}  // namespace

std::vector<DeviceInfo> list_adapters() {
  std::vector<DeviceInfo> devices = list_devices().devices;
  std::ranges::stable_sort(devices, {}, [](const DeviceInfo& device) {
    return std::pair(device.kind == DeviceKind::SoftwareGpu, device.kind == DeviceKind::Cpu);
  });
  return devices;
}

std::string adapter_selector(int index) { return fmt::format("{}{}", kAdapterPrefix, index); }

std::optional<int> adapter_index(const std::string& selector) {
  if (!selector.starts_with(kAdapterPrefix)) return std::nullopt;
  return std::stoi(selector.substr(kAdapterPrefix.size()));
}

std::string resolve_adapter(const std::string& selector) {
  const std::optional<int> index = adapter_index(selector);
  if (!index) return selector;
  const std::vector<DeviceInfo> devices = list_adapters();
  if (*index < std::ssize(devices)) return devices[*index].id;
  std::vector<std::string> offered;
  offered.reserve(devices.size());
  for (const DeviceInfo& device : devices)
    offered.push_back(fmt::format("{} ({})", offered.size(), device.name));
  fail(ErrorCode::NotFound, "there is no adapter {}. Set Manual to {}, or use Auto.", *index,
       fmt::join(offered, " or "));
}

}  // namespace godwit::server
