#include "backend/cuda/driver.hpp"

#include <cuda_runtime_api.h>

namespace godwit::cuda {
namespace {

template <class Function>
void look_up(Function& function, const char* name) {
  constexpr unsigned kVersion = 12000;
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(name, &address, kVersion, cudaEnableDefault);
#else
  static_assert(CUDART_VERSION >= kVersion);
  cudaGetDriverEntryPoint(name, &address, cudaEnableDefault);
#endif
  function = reinterpret_cast<Function>(address);
}

}  // namespace

const Driver& Driver::get() {
  static const Driver driver = [] {
    Driver own;
    look_up(own.attribute, "cuDeviceGetAttribute");
    look_up(own.encode_tensor_map, "cuTensorMapEncodeTiled");
    look_up(own.granularity, "cuMemGetAllocationGranularity");
    look_up(own.reserve, "cuMemAddressReserve");
    look_up(own.unreserve, "cuMemAddressFree");
    look_up(own.create, "cuMemCreate");
    look_up(own.release, "cuMemRelease");
    look_up(own.map, "cuMemMap");
    look_up(own.unmap, "cuMemUnmap");
    look_up(own.set_access, "cuMemSetAccess");
    return own;
  }();
  return driver;
}

}  // namespace godwit::cuda
