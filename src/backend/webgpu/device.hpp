#pragma once

#include <memory>
#include <optional>

#include "backend/webgpu/gpu.hpp"
#include "graph/device.hpp"

namespace godwit::webgpu {

/// For tests: these select the code paths of less capable adapters.
struct Options {
  Features features{.f16 = true, .subgroups = true};  ///< Used only if the adapter has them.
  std::optional<AdapterLimits> limits;                ///< Instead of the adapter's.
};

/// Lists the adapters, or the reason why there are none.
void enumerate(DeviceList& list);

/// `index` is the N of a listed "webgpu:N".
std::shared_ptr<Device> open(int index, const Options& options = {});

}  // namespace godwit::webgpu
