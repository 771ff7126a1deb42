#pragma once

#include <cstdint>
#include <optional>

#include "base/system.hpp"

namespace godwit::webgpu {

struct PciId {
  std::uint32_t vendor = 0;
  std::uint32_t device = 0;

  bool operator==(const PciId&) const = default;
};

/// WebGPU does not tell how much memory a GPU has, so Vulkan is asked. `twin` counts the cards of
/// the same model that come before this one.
std::optional<MemoryAmount> vulkan_memory(PciId id, int twin);

}  // namespace godwit::webgpu
