#include "backend/webgpu/device.hpp"
#include "base/error.hpp"

// The back end of a build without wgpu-native.

namespace godwit::webgpu {
namespace {

constexpr const char* kReason =
    "this build has no WebGPU support. Build with GODWIT_WEBGPU=ON ./run.sh";

}  // namespace

void enumerate(DeviceList& list) { list.missing.push_back({"webgpu", kReason}); }

std::shared_ptr<Device> open(int /*index*/, const Options& /*options*/) {
  fail(ErrorCode::NotFound, "{}", kReason);
}

}  // namespace godwit::webgpu
