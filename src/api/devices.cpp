#include "api/devices.hpp"

#include <algorithm>

#include "api/device_check.hpp"
#include "backend/cpu/device.hpp"
#include "backend/cuda/device.hpp"
#include "backend/webgpu/device.hpp"
#include "base/error.hpp"
#include "base/quiet_drivers.hpp"

namespace godwit {
namespace {

std::string_view backend_of(std::string_view id) { return id.substr(0, id.find(':')); }

int index_of(const DeviceInfo& gpu) { return std::stoi(gpu.id.substr(gpu.id.find(':') + 1)); }

std::shared_ptr<Device> open_listed(const DeviceInfo& device, const DeviceRequest& request) {
  if (device.kind == DeviceKind::Cpu) return cpu::open({request.threads, request.instruction_set});
  const int index = index_of(device);
  return backend_of(device.id) == "cuda" ? cuda::open(index) : webgpu::open(index);
}

void list_webgpu(DeviceList& list) {
  quiet_drivers();
  webgpu::enumerate(list);
}

bool is_named(const DeviceInfo& device, std::string_view selector) {
  return device.id == selector || backend_of(device.id) == selector;
}

/// Starting a GPU driver can take a second, so only the back ends that the selector needs are
/// listed.
DeviceList list_for(std::string_view selector) {
  DeviceList list{{cpu::describe({})}};
  if (backend_of(selector) == "cuda") cuda::enumerate(list);
  if (backend_of(selector) == "webgpu") list_webgpu(list);
  const bool found = std::ranges::any_of(
      list.devices, [&](const DeviceInfo& device) { return is_named(device, selector); });
  return found ? list : list_devices();
}

[[noreturn]] void fail_absent(const DeviceList& list, std::string_view selector) {
  std::string reason;
  for (const MissingBackend& missing : list.missing) {
    if (backend_of(missing.name) == backend_of(selector)) reason = ": " + missing.reason;
  }
  std::string ids;
  for (const DeviceInfo& device : list.devices) ids += (ids.empty() ? "" : ", ") + device.id;
  fail(ErrorCode::NotFound, "the device {} is not available{}. This machine offers --device {}.",
       selector, reason, ids);
}

}  // namespace

DeviceList list_devices() {
  DeviceList list{{cpu::describe({})}};
  cuda::enumerate(list);
  list_webgpu(list);
  return list;
}

bool is_device_selector(std::string_view selector) {
  if (selector == "auto" || selector == "economical" || selector == "cpu") return true;
  const std::string_view backend = backend_of(selector);
  const std::string_view index = selector.substr(backend.size());
  return (backend == "cuda" || backend == "webgpu") &&
         (index.empty() ||
          (index.size() > 1 && index.find_first_not_of("0123456789", 1) == std::string_view::npos));
}

std::vector<DeviceInfo> select_devices(const DeviceList& list, std::string_view selector) {
  std::vector<DeviceInfo> devices = list.devices;
  const bool economical = selector == "economical";
  if (economical || selector == "auto") {
    std::erase_if(devices,
                  [](const DeviceInfo& device) { return device.kind == DeviceKind::SoftwareGpu; });
    std::ranges::sort(devices, {}, [&](const DeviceInfo& device) {
      const bool integrated = device.kind == DeviceKind::IntegratedGpu;
      // Windows lists each card twice, and only Vulkan tells how much memory it has.
      return std::tuple(device.kind == DeviceKind::Cpu, economical && !integrated,
                        backend_of(device.id) != "cuda", integrated, device.backend == "Dx12",
                        economical ? device.memory : ~device.memory, device.id);
    });
  } else {
    std::erase_if(devices, [&](const DeviceInfo& device) { return !is_named(device, selector); });
  }
  if (devices.empty()) fail_absent(list, selector);
  return devices;
}

std::shared_ptr<Device> open_first_sound(
    const std::vector<DeviceInfo>& devices,
    const std::function<std::shared_ptr<Device>(const DeviceInfo&)>& open, const Notify& notify) {
  for (std::size_t i = 0; i + 1 < devices.size(); ++i) {
    try {
      std::shared_ptr<Device> device = open(devices[i]);
      require_sound(device);
      return device;
    } catch (const Error& error) {
      if (notify) notify(fmt::format("Passing over {}: {}", devices[i].id, error.what()));
    }
  }
  return open(devices.back());
}

std::shared_ptr<Device> open_device(const DeviceRequest& request, const Notify& notify) {
  return open_first_sound(
      select_devices(list_for(request.selector), request.selector),
      [&](const DeviceInfo& device) { return open_listed(device, request); }, notify);
}

std::shared_ptr<Device> open_as_architecture(const DeviceInfo& device, int architecture) {
  if (backend_of(device.id) != "cuda") {
    fail(ErrorCode::InvalidArgument,
         "--cuda-arch chooses among CUDA's kernels, but the device is {}. Add --device cuda.",
         device.id);
  }
  return cuda::open(index_of(device),
                    {.newest_architecture = architecture, .hopper = architecture == 90});
}

int default_chunk_size(const DeviceInfo& device) {
  return device.kind == DeviceKind::DiscreteGpu ? 1024 : 256;
}

}  // namespace godwit
