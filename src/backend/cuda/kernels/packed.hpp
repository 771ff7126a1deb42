#pragma once

#include "backend/cuda/kernels/kernels.hpp"

// The launchers of the products with packed matrices.

namespace godwit::cuda {

/// Independent products with a row of each matrix per output.
void packed_dense_products(Queue queue, int rows, std::span<const ProductArgs> products);
/// A product with a row of the matrix per input, reading only those that some live row needs.
void packed_sparse_product(Queue queue, int rows, const std::int32_t* live_rows,
                           const ProductArgs& product);
/// For many fp16 rows. `by_input` says that the matrix has a row for each input.
void tiled_product(Queue queue, int rows, const ProductArgs& product, bool by_input);

}  // namespace godwit::cuda
