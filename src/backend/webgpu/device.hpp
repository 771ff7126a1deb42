#pragma once

#include <memory>
#include <optional>

#include "backend/webgpu/gpu.hpp"
#include "graph/device.hpp"

namespace godwit::webgpu {

/// These run what a lesser adapter would.
struct Options {
  Features features{.f16 = true, .subgroups = true};  ///< Used where they are offered.
  std::optional<Limits> limits;                       ///< Instead of the adapter's.
};

/// Adds the adapters, or else why there are none.
void enumerate(DeviceList& list);

/// `index` is the N of a listed "webgpu:N".
std::shared_ptr<Device> open(int index, const Options& options = {});

}  // namespace godwit::webgpu
