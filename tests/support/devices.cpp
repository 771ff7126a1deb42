#include "support/devices.hpp"

#include <map>

#include "backend/cpu/device.hpp"
#include "backend/cuda/device.hpp"
#include "backend/webgpu/device.hpp"
#include "base/error.hpp"
#include "base/system.hpp"

namespace godwit::test {
namespace {

std::shared_ptr<Device> open_webgpu(const webgpu::Options& options) {
  DeviceList list;
  webgpu::enumerate(list);
  if (list.devices.empty()) fail(ErrorCode::NotFound, "{}", list.missing.front().reason);
  return webgpu::open(0, options);
}

/// The tests of a process share these, so that each kernel is compiled once.
std::shared_ptr<Device> shared_webgpu(bool tuned) {
  // Never destroyed: a driver may be gone by the time that statics are.
  static auto* const devices = new std::map<bool, std::shared_ptr<Device>>;
  std::shared_ptr<Device>& device = (*devices)[tuned];
  if (!device)
    device = open_webgpu(tuned ? webgpu::Options{} : webgpu::Options{{}, webgpu::AdapterLimits{}});
  return device;
}

cuda::Options cuda_options(const std::string& kind) {
  if (kind == "cuda_120") return {.hopper = false};
  if (kind == "cuda_80") return {.newest_architecture = 80};
  if (kind == "cuda_basic") return {.blas = false, .newest_architecture = 75};
  return {};
}

std::shared_ptr<Device> open_kind(const std::string& kind) {
  if (kind.starts_with("webgpu")) return shared_webgpu(kind == "webgpu");
  if (!kind.starts_with("cuda")) return cpu::open({.threads = 2, .instruction_set = kind});
  DeviceList list;
  cuda::enumerate(list);
  if (list.devices.empty()) fail(ErrorCode::NotFound, "{}", list.missing.front().reason);
  return cuda::open(0, cuda_options(kind));
}

}  // namespace

std::shared_ptr<Device> open_without_blas(const std::string& kind) {
  cuda::Options options = cuda_options(kind);
  options.blas = false;
  return cuda::open(0, options);
}

void OnEveryDevice::SetUp() {
  try {
    device_ = open_kind(GetParam());
  } catch (const Error& error) {
    const std::string backend = GetParam().substr(0, GetParam().find('_'));
    const bool required =
        environment("GODWIT_REQUIRE_DEVICE").value_or("").find(backend) != std::string::npos;
    if (required || error.code() != ErrorCode::NotFound) FAIL() << error.what();
    GTEST_SKIP() << error.what();
  }
}

}  // namespace godwit::test
