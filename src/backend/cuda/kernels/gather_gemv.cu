#include <algorithm>

#include "backend/cuda/kernels/gather.cuh"

// The gathering GEMV, with split-K through global memory.

namespace godwit::cuda {
namespace {

using gather::kColumns;
constexpr int kWarps = 4;

__global__ void __launch_bounds__(kWarps* kWarp)
    gather_gemv_kernel(const std::int32_t* live_rows, const __grid_constant__ MatMulArgs matmul,
                       const Workspace workspace, const __grid_constant__ PrefetchList next) {
  if (kArchitecture < 80) return __trap();
  pdl_launch_dependents();
  const int rows = *live_rows;
  const auto* sums =
      gather::multiply<kWarps>(rows, matmul.in, matmul.matrix.rows, [&] { prefetch_lines(next); });
  const int tile = blockIdx.y;
  const int splits = gridDim.x;
  finish_tile<kWarps * kWarp, 1, kSparseRows, kColumns>(
      matmul, {0, rows, tile * kColumns}, sums,
      {splits, static_cast<int>(blockIdx.x), tile * splits}, workspace);
}

}  // namespace

void gather_gemv(Queue queue, const std::int32_t* live_rows, const GemmWork& work) {
  const MatMulArgs& matmul = work.matmuls.front();
  const int tiles = ceil_div(matmul.out.width, kColumns);
  const int blocks = std::min(2 * work.sm_count, kMostSplitBlocks);
  const int splits = std::clamp(blocks / tiles, 1, kMostGlobalSplits);
  launch(queue, gather_gemv_kernel,
         {.grid = dim3(splits, tiles),
          .threads = kWarps * kWarp,
          .shared = gather::shared_bytes(kWarps, work.rows)},
         live_rows, matmul, work.workspace, work.next);
}

}  // namespace godwit::cuda
