#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "godwit/export.h"

namespace godwit {

enum class DeviceKind {
  Cpu,
  IntegratedGpu,
  DiscreteGpu,
  SoftwareGpu,  ///< A graphics driver that runs on the CPU. It is used only when named.
};

struct DeviceInfo {
  std::string id;  ///< The selector of this device: "cpu", "cuda:0".
  DeviceKind kind = DeviceKind::Cpu;
  std::string name;          ///< The product's name.
  std::string features;      ///< The kernels it runs: "AVX2, 8 threads", "sm_90, cuBLASLt".
  std::uint64_t memory = 0;  ///< In bytes.
  std::string backend;       ///< What drives it: "Cpu", "Cuda", or for WebGPU "Vulkan", "Metal".
};

/// A back end that offers no device on this machine.
struct MissingBackend {
  std::string name;
  std::string reason;  ///< The cause and a remedy.
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::vector<MissingBackend> missing;
};

/// The devices that can run a model on this machine. The CPU is always listed.
GODWIT_API DeviceList list_devices();

}  // namespace godwit
