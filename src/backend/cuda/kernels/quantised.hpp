#pragma once

#include "backend/cuda/kernels/kernels.hpp"

// The launchers of the kernels for quantised matrices. The matmuls take fp16 rows, and an
// activation that has_activation() accepts.

namespace godwit::cuda {

/// Stores `count` rows of `columns` codes, in device memory, in a matrix that was zeros there.
void pack_tiles(cudaStream_t stream, const RowFormat& format, const std::byte* rows, int first_row,
                int count, int columns, const Matrix& matrix);

/// Writes a row for each output. The first output is a multiple of kPanelOutputs, and the rows
/// are padded to one with zeros.
void dequantise(Queue queue, const Matrix& matrix, int first_output, int outputs, Rows out);

/// From sm_80 on, the matmuls may include fp16 matrices with a row per output.
void quantised_gemm(Queue queue, int architecture, const GemmWork& work);

/// For one matrix of panels. It reads the lines of each row's non-zero inputs.
void quantised_gather(Queue queue, const GemmWork& work);

namespace hopper {

/// The same as the other, for sm_90 only.
void quantised_gemm(Queue queue, const GemmWork& work);

}  // namespace hopper
}  // namespace godwit::cuda
