#include "backend/webgpu/native/vulkan_memory.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "base/shared_library.hpp"

namespace godwit::webgpu {
namespace {

// The few Vulkan 1.1 structures needed here, declared so that the build needs no Vulkan headers.
struct ApplicationInfo {
  int type = 0;
  const void* next = nullptr;
  const char* name = nullptr;
  std::uint32_t version = 0;
  const char* engine = nullptr;
  std::uint32_t engine_version = 0;
  std::uint32_t api_version = 1U << 22 | 1U << 12;
};

struct InstanceCreateInfo {
  int type = 1;
  const void* next = nullptr;
  std::uint32_t flags = 0;
  const ApplicationInfo* application = nullptr;
  std::uint32_t layer_count = 0;
  const void* layers = nullptr;
  std::uint32_t extension_count = 0;
  const void* extensions = nullptr;
};

struct Properties {
  std::uint32_t api_version;
  std::uint32_t driver_version;
  PciId id;
  std::array<std::uint64_t, 128> rest;
};

/// Of VK_EXT_memory_budget. A driver without it leaves the zeros.
struct Budget {
  int type = 1000237000;
  void* next = nullptr;
  std::array<std::uint64_t, 16> allowed{};
  std::array<std::uint64_t, 16> used{};
};

struct MemoryProperties {
  struct Heap {
    std::uint64_t size;
    std::uint32_t flags;
  };

  int type = 1000059006;
  Budget* next = nullptr;
  std::uint32_t type_count = 0;
  std::array<std::uint32_t, 64> types{};
  std::uint32_t heap_count = 0;
  std::array<Heap, 16> heaps{};
};

constexpr std::uint32_t kDeviceLocal = 1;

struct Vulkan {
  std::vector<void*> devices;
  void (*get_properties)(void*, Properties*) = nullptr;
  void (*get_memory)(void*, MemoryProperties*) = nullptr;
};

Vulkan connect() {
  Vulkan vulkan;
  int (*create)(const InstanceCreateInfo*, const void*, void**) = nullptr;
  int (*enumerate)(void*, std::uint32_t*, void**) = nullptr;
  const auto file = SharedLibrary::open(std::array{std::string("libvulkan.so.1")});
  const ApplicationInfo application;
  const InstanceCreateInfo info{.application = &application};
  void* instance = nullptr;
  std::array<void*, 64> devices{};
  std::uint32_t count = devices.size();
  if (file && file->bind(create, "vkCreateInstance") &&
      file->bind(enumerate, "vkEnumeratePhysicalDevices") &&
      file->bind(vulkan.get_properties, "vkGetPhysicalDeviceProperties") &&
      file->bind(vulkan.get_memory, "vkGetPhysicalDeviceMemoryProperties2") &&
      create(&info, nullptr, &instance) == 0 && enumerate(instance, &count, devices.data()) >= 0) {
    vulkan.devices.assign(devices.begin(), devices.begin() + count);
  }
  return vulkan;
}

MemoryAmount largest_heap(const MemoryProperties& memory) {
  MemoryAmount amount;
  for (std::uint32_t n = 0; n < memory.heap_count; ++n) {
    const auto [size, flags] = memory.heaps[n];
    if ((flags & kDeviceLocal) == 0 || size <= amount.total) continue;
    const std::uint64_t allowed = memory.next->allowed[n] > 0 ? memory.next->allowed[n] : size;
    amount = {size, allowed - std::min(allowed, memory.next->used[n])};
  }
  return amount;
}

}  // namespace

std::optional<MemoryAmount> vulkan_memory(PciId id, int twin) {
  static const Vulkan vulkan = connect();
  for (void* device : vulkan.devices) {
    Properties properties{};
    vulkan.get_properties(device, &properties);
    if (properties.id != id || twin-- > 0) continue;
    Budget budget;
    MemoryProperties memory{.next = &budget};
    vulkan.get_memory(device, &memory);
    return largest_heap(memory);
  }
  return std::nullopt;
}

}  // namespace godwit::webgpu
