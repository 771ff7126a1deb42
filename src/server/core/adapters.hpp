#pragma once

#include <optional>
#include <string>
#include <vector>

#include "godwit/device.hpp"

namespace godwit::server {

/// The devices as ai00 numbers its "adapters": the GPUs, and then the CPU.
std::vector<DeviceInfo> list_adapters();

/// A value for ModelOptions::device that names an adapter. It is looked up only when the model
/// loads, so a flag can still override a number that this machine lacks.
std::string adapter_selector(int index);
/// Undoes adapter_selector(); unset for any other selector.
std::optional<int> adapter_index(const std::string& selector);

/// A selector that Model takes. Throws NotFound.
std::string resolve_adapter(const std::string& selector);

}  // namespace godwit::server
