#pragma once

#include <cuda.h>

namespace godwit::cuda {

/// The driver's functions that the runtime does not wrap. Each is null if the driver lacks it.
struct Driver {
  static const Driver& get();

  decltype(&cuDeviceGetAttribute) attribute = nullptr;
  decltype(&cuTensorMapEncodeTiled) encode_tensor_map = nullptr;

  decltype(&cuMemGetAllocationGranularity) granularity = nullptr;
  decltype(&cuMemAddressReserve) reserve = nullptr;
  decltype(&cuMemAddressFree) unreserve = nullptr;
  decltype(&cuMemCreate) create = nullptr;
  decltype(&cuMemRelease) release = nullptr;
  decltype(&cuMemMap) map = nullptr;
  decltype(&cuMemUnmap) unmap = nullptr;
  decltype(&cuMemSetAccess) set_access = nullptr;
};

}  // namespace godwit::cuda
