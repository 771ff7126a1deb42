#pragma once

#include <memory>
#include <type_traits>
#include <vector>

#include "backend/webgpu/gpu.hpp"
#include "backend/webgpu/native/library.hpp"
#include "backend/webgpu/native/vulkan_memory.hpp"

namespace godwit::webgpu {

struct NativeAdapter {
  std::shared_ptr<std::remove_pointer_t<WGPUAdapter>> handle;
  Adapter description;
  WGPULimits limits{};
  std::vector<WGPUFeatureName> features;
  PciId id;
  int twin = 0;

  [[nodiscard]] MemoryAmount memory() const;
};

/// Real GPUs come first. Throws as find_adapters() does.
std::vector<NativeAdapter> native_adapters();

}  // namespace godwit::webgpu
