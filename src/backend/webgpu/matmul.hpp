#pragma once

#include "backend/webgpu/recorder.hpp"

namespace godwit::webgpu {

/// Appends the calls of matmuls that do not depend on one another and have the same RowSet.
void record_matmuls(const Bindings& bindings, std::span<const MatMul> matmuls,
                    std::vector<KernelCall>& calls);

}  // namespace godwit::webgpu
