#pragma once

#include "backend/cuda/kernels/kernels.hpp"

// Matmuls of fp16 rows and matrices, for sm_90 only: later GPUs lack wgmma.

namespace godwit::cuda::hopper {

inline constexpr int kMostMatMuls = 8;

/// Independent matmuls for one launch: no more than kMostMatMuls.
struct MatMulGroup {
  std::span<const MatMulArgs> matmuls;
  int rows = 0;
  bool by_input = false;  ///< Whether the matrices have a row for each input.
};

/// How split_k_gemm() divides its work among blocks.
struct Tiling {
  static constexpr int kMostBytes = 220 << 10;

  int outputs;  ///< 64 or 128
  int rows;     ///< A power of 2 from 8 to 128.
  int splits;   ///< Split-K: the blocks that share a tile, at most 8.
  int depth;    ///< A stage's K in 64s: up to 4 if every K is a multiple of 64, else 1.
  int bytes;    ///< The most shared memory for a block's pipeline.
  int window;   ///< The most stages in flight while earlier kernels still run.
};

void split_k_gemm(Queue queue, const MatMulGroup& work, const Tiling& tiling,
                  const PrefetchList& next);

/// Tiles are 128 rows by 128, 192 or 256 outputs. Output widths must be multiples of 8, and the
/// inputs in one part.
void persistent_gemm(Queue queue, const MatMulGroup& work, int tile_outputs, int sm_count);

/// For a matrix with a row per input. Reads only the rows whose input is non-zero in some live row.
void gather_gemv(Queue queue, int rows, const std::int32_t* live_rows, const MatMulArgs& matmul,
                 int splits, const PrefetchList& next);

}  // namespace godwit::cuda::hopper
