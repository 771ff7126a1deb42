#pragma once

#include "backend/cuda/kernels/kernels.hpp"

// The launchers of the kernels that read packed matrices. The products take fp16 rows.

namespace godwit::cuda {

struct PackedTarget {
  Queue queue;
  int architecture;  ///< The newest whose instructions a kernel may use, as in 80.
  int processors;
};

/// The formats with an fp16 scale for each strip and nothing more have quick ways of their own.
__host__ __device__ inline bool is_simple(const PackedFormat& format) {
  return (format.bits == 8 || format.bits == 4) && format.offsets == 0 && format.group_shift == 0;
}

/// A launch takes up to this many independent products, the largest first. Plain fp16 ones with a
/// row per output may be among them.
inline constexpr int kMostPackedProducts = 8;

bool can_multiply_by_output(const ProductArgs& product, int architecture);

/// With a row of each matrix per output.
void packed_products_by_output(const PackedTarget& target, int rows,
                               std::span<const ProductArgs> products);

/// With a row of the matrix per input, in a simple format. For few rows, it reads only those that
/// some live row needs.
void packed_product_by_input(const PackedTarget& target, int rows, const std::int32_t* live_rows,
                             const ProductArgs& product);

/// A part of a matrix, which starts and ends on multiples of kPadding.
struct Window {
  int first_row, rows, first_column, columns;
};

void unpack(Queue queue, const Matrix& matrix, const Window& window, Rows out);

// For sm_90 alone, simple formats, and the activations of has_activation().
namespace hopper {

/// The matrices all have a row per output, or all per input.
void packed_products(const PackedTarget& target, int rows, std::span<const ProductArgs> products);

inline constexpr int kMostRowInputs = 4096;

/// For one row, of no more than kMostRowInputs.
void row_products_by_output(const PackedTarget& target, std::span<const ProductArgs> products);
/// For one row, of which it skips the zeros.
void row_product_by_input(const PackedTarget& target, const ProductArgs& product);

}  // namespace hopper
}  // namespace godwit::cuda
