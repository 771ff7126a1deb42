#include "backend/cuda/packed_products.hpp"

#include <vector>

#include "backend/cuda/kernels/packed.hpp"

namespace godwit::cuda {

void packed_products(Queue queue, int rows, const std::int32_t* live_rows,
                     std::span<const ProductArgs> products) {
  std::vector<ProductArgs> grouped;
  for (const ProductArgs& product : products) {
    const bool by_input = product.matrix.format.by_input;
    if (product.in.half && rows > kDenseHalfRows) {
      tiled_product(queue, rows, product, by_input);
    } else if (by_input) {
      packed_sparse_product(queue, rows, live_rows, product);
    } else {
      grouped.push_back(product);
    }
  }
  packed_dense_products(queue, rows, grouped);
}

}  // namespace godwit::cuda
