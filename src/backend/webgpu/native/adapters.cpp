#include "backend/webgpu/native/adapters.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace godwit::webgpu {
namespace {

DeviceKind kind_of(WGPUAdapterType type) {
  if (type == WGPUAdapterType_CPU) return DeviceKind::SoftwareGpu;
  return type == WGPUAdapterType_DiscreteGPU ? DeviceKind::DiscreteGpu : DeviceKind::IntegratedGpu;
}

const char* backend_name(WGPUBackendType type) {
  if (type == WGPUBackendType_Metal) return "Metal";
  return type == WGPUBackendType_D3D12 ? "Dx12" : "Vulkan";
}

AdapterLimits limits_of(const WGPULimits& limits) {
  const auto bounded = [](std::uint32_t value) {
    return static_cast<int>(std::min(value, 1U << 20));
  };
  return {
      std::min(limits.maxStorageBufferBindingSize, limits.maxBufferSize),
      bounded(limits.maxStorageBuffersPerShaderStage),
      bounded(std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX)),
      bounded(limits.maxComputeWorkgroupStorageSize)};
}

NativeAdapter examine(WGPUAdapter handle) {
  NativeAdapter adapter{{handle, wgpu().AdapterRelease}};
  const auto offers = [&](WGPUFeatureName feature) {
    const bool offered = wgpu().AdapterHasFeature(handle, feature) != 0;
    if (offered) adapter.features.push_back(feature);
    return offered;
  };
  WGPUAdapterInfo info{};
  wgpu().AdapterGetInfo(handle, &info);
  wgpu().AdapterGetLimits(handle, &adapter.limits);
  adapter.id = {info.vendorID, info.deviceID};
  adapter.description = {
      .name = string_of(info.device),
      .backend = backend_name(info.backendType),
      .kind = kind_of(info.adapterType),
      .features = {offers(WGPUFeatureName_ShaderF16),
                   offers(static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup))},
      .limits = limits_of(adapter.limits)};
  wgpu().AdapterInfoFreeMembers(info);
  return adapter;
}

}  // namespace

MemoryAmount NativeAdapter::memory() const {
  const std::optional<MemoryAmount> own =
      description.kind == DeviceKind::DiscreteGpu ? vulkan_memory(id, twin) : std::nullopt;
  // Other GPUs share the host's memory.
  return own ? *own : host_memory_amount();
}

std::vector<NativeAdapter> native_adapters() {
  const Library& library = wgpu();
  std::vector<WGPUAdapter> handles(
      library.InstanceEnumerateAdapters(library.instance, nullptr, nullptr));
  if (handles.empty()) {
    fail(ErrorCode::NotFound,
         "there is no Vulkan loader, or no driver. Install libvulkan1 and your GPU's driver "
         "(mesa-vulkan-drivers for AMD and Intel)");
  }
  handles.resize(library.InstanceEnumerateAdapters(library.instance, nullptr, handles.data()));

  std::vector<NativeAdapter> adapters;
  for (WGPUAdapter handle : handles) {
    NativeAdapter adapter = examine(handle);
    adapter.twin = static_cast<int>(std::ranges::count(adapters, adapter.id, &NativeAdapter::id));
    adapter.description.memory = adapter.memory().total;
    adapters.push_back(std::move(adapter));
  }
  std::ranges::stable_partition(adapters, [](const NativeAdapter& adapter) {
    return adapter.description.kind != DeviceKind::SoftwareGpu;
  });
  return adapters;
}

std::vector<Adapter> find_adapters() {
  std::vector<Adapter> adapters;
  for (const NativeAdapter& adapter : native_adapters()) adapters.push_back(adapter.description);
  return adapters;
}

}  // namespace godwit::webgpu
