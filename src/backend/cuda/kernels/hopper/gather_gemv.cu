#include "backend/cuda/kernels/gather.cuh"
#include "backend/cuda/kernels/hopper/epilogue.cuh"
#include "backend/cuda/kernels/hopper/hopper.hpp"

// The gathering GEMV, with split-K across a cluster.

namespace godwit::cuda::hopper {
namespace {

using gather::kColumns;
constexpr int kWarps = 8;

__global__ void __launch_bounds__(kWarps* kWarp, 2)
    gather_gemv_kernel(const std::int32_t* live_rows, Rows in, Rows matrix, const Epilogue output,
                       const __grid_constant__ PrefetchList next) {
  pdl_launch_dependents();
  const int rows = *live_rows;
  const auto* sums = gather::multiply<kWarps>(rows, in, matrix, [&] {
    if (threadIdx.x < kWarp) prefetch_share(next);
  });
  split_k_epilogue<kColumns, 1>(output, sums, 0, rows, blockIdx.y * kColumns);
}

}  // namespace

void gather_gemv(Queue queue, int rows, const std::int32_t* live_rows, const MatMulArgs& matmul,
                 int splits, const PrefetchList& next) {
  launch(queue, gather_gemv_kernel,
         {.grid = dim3(splits, ceil_div(matmul.out.width, kColumns)),
          .threads = kWarps * kWarp,
          .shared = gather::shared_bytes(kWarps, rows),
          .cluster = splits},
         live_rows, matmul.in, matmul.matrix.rows,
         Epilogue{matmul.out, matmul.activation, matmul.accumulate}, next);
}

}  // namespace godwit::cuda::hopper
