#pragma once

#include <optional>
#include <string>
#include <vector>

#include "godwit/device.hpp"

namespace godwit::server {

/// The devices as ai00 numbers its "adapters": the GPUs, and then the CPU.
std::vector<DeviceInfo> list_adapters();

/// A value for ModelOptions::device that names an adapter by number. The number is resolved only
/// when the model loads, so a flag can override one that this machine lacks.
std::string adapter_selector(int index);
/// The inverse of adapter_selector(); unset for any other selector.
std::optional<int> adapter_index(const std::string& selector);

/// Turns an adapter number into a device id, and leaves other selectors alone. Throws NotFound.
std::string resolve_adapter(const std::string& selector);

}  // namespace godwit::server
