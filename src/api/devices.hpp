#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "graph/device.hpp"

namespace godwit {

/// Gets remarks for the user, a sentence or two each. May be empty.
using Notify = std::function<void(const std::string&)>;

struct DeviceRequest {
  std::string selector = "auto";
  int threads = 0;              ///< For the CPU; 0 uses all.
  std::string instruction_set;  ///< For the CPU; empty takes the best.
};

/// Whether this is auto, economical, cpu, or a GPU back end with an optional ":N".
bool is_device_selector(std::string_view selector);

/// The devices that a selector means, the best first. `auto` prefers CUDA to WebGPU, and within
/// each the largest discrete GPU. `economical` puts integrated GPUs before that, and prefers the
/// smallest. For both the CPU comes last, and a software GPU not at all.
/// Throws NotFound, with the reason, if there is none.
std::vector<DeviceInfo> select_devices(const DeviceList& list, std::string_view selector);

/// Opens the first selected device that works.
std::shared_ptr<Device> open_device(const DeviceRequest& request, const Notify& notify = {});

/// The prompt tokens in a step that suit a device.
int default_chunk_size(const DeviceInfo& device);

}  // namespace godwit
