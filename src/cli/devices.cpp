#include "api/devices.hpp"

#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace godwit::cli {
namespace {

const char* kind_name(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::Cpu: return "CPU";
    case DeviceKind::IntegratedGpu: return "integrated GPU";
    case DeviceKind::DiscreteGpu: return "discrete GPU";
    case DeviceKind::SoftwareGpu: return "software GPU";
  }
  return "";
}

void devices() {
  const DeviceList list = list_devices();
  const std::string automatic = select_devices(list, "auto").front().id;
  std::vector<std::vector<std::string>> rows{
      {"DEVICE", "BACK END", "KIND", "NAME", "MEMORY", "KERNELS"}};
  for (const DeviceInfo& device : list.devices) {
    rows.push_back({device.id, device.backend, kind_name(device.kind), device.name,
                    format_bytes(device.memory), device.features,
                    device.id == automatic ? "(auto)" : ""});
  }
  print_table(rows);
  for (const MissingBackend& missing : list.missing)
    note(fmt::format("No {}: {}.", missing.name, missing.reason));
}

}  // namespace

void add_devices(Command program) {
  program.subcommand("devices", "List what can run a model here").runs(devices);
}

}  // namespace godwit::cli
