#pragma once

#include "base/tensor_view.hpp"

// The arithmetic of merging a LoRA. Results are F32, and the same on every processor and for any
// number of threads.

namespace godwit {

/// base + factor * up · down, with base [out, in], up [out, rank] and down [rank, in].
TensorView add_product(const TensorView& base, float factor, const TensorView& up,
                       const TensorView& down, int threads);

/// Scales each row of a matrix to the Euclidean length that `magnitudes` gives it.
TensorView with_row_lengths(const TensorView& matrix, const TensorView& magnitudes);

/// The matrix [rows, n] whose row i is row `i mod m` of `tile` [m, n].
TensorView repeat_rows(const TensorView& tile, std::int64_t rows);

TensorView identity_matrix(std::int64_t size);

/// a_share * a + b_share * b, in the shape of `a`. Both have as many elements.
TensorView weighted_sum(float a_share, const TensorView& a, float b_share, const TensorView& b);

/// Spreads RWKV-5's one value for each head over the head's channels, giving [heads, head_size].
TensorView repeat_for_channels(const TensorView& per_head, std::int64_t head_size);

}  // namespace godwit
