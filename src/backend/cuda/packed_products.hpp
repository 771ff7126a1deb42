#pragma once

#include "backend/cuda/kernels/kernels.hpp"

namespace godwit::cuda {

/// Launches independent products with packed matrices, each by the kernel that suits it.
void packed_products(Queue queue, int rows, const std::int32_t* live_rows,
                     std::span<const ProductArgs> products);

}  // namespace godwit::cuda
