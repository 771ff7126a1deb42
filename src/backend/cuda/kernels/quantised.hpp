#pragma once

#include "backend/cuda/kernels/kernels.hpp"

// The launchers of the kernels that read quantised matrices. The matmuls take fp16 rows.

namespace godwit::cuda {

struct LaunchTarget {
  Queue queue;
  int architecture;  ///< The newest that a kernel may use, such as 80.
  int sm_count;
};

/// Whether a format has just one fp16 scale per strip. Such formats have fast paths.
__host__ __device__ inline bool is_simple(const QuantFormat& format) {
  return (format.bits == 8 || format.bits == 4) && format.offsets == 0 && format.group_shift == 0;
}

/// A launch takes up to this many independent matmuls, the largest first. They may include fp16
/// matrices with a row per output.
inline constexpr int kMostQuantisedMatMuls = 8;

bool can_multiply_by_output(const MatMulArgs& matmul, int architecture);

/// With a row of each matrix per output.
void quantised_gemv_by_output(const LaunchTarget& target, int rows,
                              std::span<const MatMulArgs> matmuls);

/// For a simple format with a row per input. With few rows, it skips inputs that are zero in all.
void quantised_gemv_by_input(const LaunchTarget& target, int rows, const std::int32_t* live_rows,
                             const MatMulArgs& matmul);

/// A part of a matrix, which starts and ends on multiples of kPadding.
struct Window {
  int first_row, rows, first_column, columns;
};

void dequantise(Queue queue, const Matrix& matrix, const Window& window, Rows out);

// These need sm_90, a simple format, and an activation that has_activation() accepts.
namespace hopper {

/// The matrices all have a row per output, or all per input.
void quantised_gemm(const LaunchTarget& target, int rows, std::span<const MatMulArgs> matmuls);

inline constexpr int kMostRowInputs = 4096;

/// For one row of at most kMostRowInputs inputs.
void gemv_by_output(const LaunchTarget& target, std::span<const MatMulArgs> matmuls);
/// For one row, whose zeros it skips.
void gemv_by_input(const LaunchTarget& target, const MatMulArgs& matmul);

}  // namespace hopper
}  // namespace godwit::cuda
