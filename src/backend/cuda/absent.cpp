#include "backend/cuda/device.hpp"
#include "base/error.hpp"

// The back end of a build without CUDA.

namespace godwit::cuda {
namespace {

constexpr const char* kReason =
    "this build has no CUDA support. Install the CUDA toolkit and build with GODWIT_CUDA=ON";

}  // namespace

void enumerate(DeviceList& list) { list.missing.push_back({"cuda", kReason}); }

std::shared_ptr<Device> open(int /*ordinal*/, const Options& /*options*/) {
  fail(ErrorCode::NotFound, "{}", kReason);
}

}  // namespace godwit::cuda
