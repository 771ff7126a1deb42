#pragma once

#include <cuda_runtime_api.h>

namespace godwit::cuda {

/// Throws unless the call succeeded. `action` completes "CUDA failed to ...".
void check(cudaError_t status, const char* action);

}  // namespace godwit::cuda
