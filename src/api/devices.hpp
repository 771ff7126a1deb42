#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "graph/device.hpp"

namespace godwit {

/// Receives notices for the user, a sentence or two each. May be empty.
using Notify = std::function<void(const std::string&)>;

struct DeviceRequest {
  std::string selector = "auto";
  int threads = 0;              ///< For the CPU; 0 uses all.
  std::string instruction_set;  ///< For the CPU; empty takes the best.
};

/// Whether this is auto, economical, cpu, or a GPU back end with an optional ":N".
bool is_device_selector(std::string_view selector);

/// The devices that match a selector, the best first. `auto` prefers CUDA to WebGPU, and within
/// each the largest discrete GPU. `economical` prefers integrated GPUs, and then the smallest. Both
/// put the CPU last and leave out software GPUs. Throws NotFound, with the reason, if no device
/// matches.
std::vector<DeviceInfo> select_devices(const DeviceList& list, std::string_view selector);

/// Opens the first of `devices` that starts and passes the short check of device_check.hpp, or else
/// the last.
std::shared_ptr<Device> open_first_sound(
    const std::vector<DeviceInfo>& devices,
    const std::function<std::shared_ptr<Device>(const DeviceInfo&)>& open, const Notify& notify);

/// Opens the first selected device that works.
std::shared_ptr<Device> open_device(const DeviceRequest& request, const Notify& notify = {});

/// Opens a CUDA device again, with only the kernels that a card of this architecture runs.
std::shared_ptr<Device> open_as_architecture(const DeviceInfo& device, int architecture);

/// The default number of prefill tokens in a step on this device.
int default_chunk_size(const DeviceInfo& device);

}  // namespace godwit
