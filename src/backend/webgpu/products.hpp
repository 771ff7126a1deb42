#pragma once

#include "backend/webgpu/recorder.hpp"

namespace godwit::webgpu {

/// Appends the calls of products that do not depend on one another and have the same RowSet.
void record_products(const Bindings& bindings, std::span<const MatMul> products,
                     std::vector<Call>& calls);

}  // namespace godwit::webgpu
