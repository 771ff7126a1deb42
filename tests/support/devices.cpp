#include "support/devices.hpp"

#include "backend/cpu/device.hpp"
#include "backend/cuda/device.hpp"
#include "base/error.hpp"
#include "base/system.hpp"

namespace godwit::test {
namespace {

std::shared_ptr<Device> open_kind(const std::string& kind) {
  if (!kind.starts_with("cuda")) return cpu::open({.threads = 2, .instruction_set = kind});
  DeviceList list;
  cuda::enumerate(list);
  if (list.devices.empty()) fail(ErrorCode::NotFound, "{}", list.missing.front().reason);
  if (kind == "cuda_80") return cuda::open(0, {.newest_architecture = 80});
  if (kind == "cuda_basic") return cuda::open(0, {.blas = false, .newest_architecture = 75});
  return cuda::open(0);
}

}  // namespace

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
