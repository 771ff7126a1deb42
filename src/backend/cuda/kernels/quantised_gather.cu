#include <algorithm>

#include "backend/cuda/kernels/quantised.hpp"
#include "backend/cuda/kernels/quantised_gather.cuh"
#include "backend/cuda/kernels/split_k.cuh"

// GEMV of a few mostly-zero rows, each on its own. Blocks along y own a row's outputs for one
// PanelGather. Blocks along x, and their warps, split K.

namespace godwit::cuda {
namespace {

constexpr int kWarps = 16;
constexpr int kOutputs = PanelGather::kOutputs;

__global__ void __launch_bounds__(kWarps* kWarp)
    quantised_gather_kernel(const __grid_constant__ MatMulArgs matmul, int rows,
                            Workspace workspace) {
  __shared__ PanelGather::List lists[kWarps];
  __shared__ alignas(16) SumLine<kOutputs> sums[kWarps];

  pdl_launch_dependents();
  const int warp = threadIdx.x / kWarp;
  const OutputTile tile{static_cast<int>(blockIdx.y) % rows, 1,
                        static_cast<int>(blockIdx.y) / rows * kOutputs};
  const int strips = matmul.in.stride / kStrip;
  const int parts = gridDim.x * kWarps;
  const int part = blockIdx.x * kWarps + warp;
  const int start = strips * part / parts * kStrip;
  const int end = strips * (part + 1) / parts * kStrip;
  PanelGather gather(matmul.matrix, tile.first_column);
  gather.prefetch_scales(start, end - start);
  pdl_wait();

  const __half* in = at<__half>(matmul.in, tile.first_row, start);
  gather.add(start, end - start, lists[warp], [&](int n) { return __half2float(in[n]); });
  for (int n = 0; n < 2; ++n) store(sums[warp] + gather.own_quad(n), gather.sums[n]);
  const SplitK split{static_cast<int>(gridDim.x), static_cast<int>(blockIdx.x),
                     static_cast<int>(blockIdx.y * gridDim.x)};
  finish_tile<kWarps * kWarp, kWarps, 1, kOutputs>(matmul, tile, sums, split, workspace);
}

}  // namespace

void quantised_gather(Queue queue, const GemmWork& work) {
  const MatMulArgs& matmul = work.matmuls.front();
  const int tiles = ceil_div(matmul.out.width, kOutputs) * work.rows;
  const int most = std::min({ceil_div(matmul.in.stride, kWarps * kStepInputs),
                             std::min(work.sm_count, kMostSplitBlocks) / tiles, kMostGlobalSplits});
  launch(queue, quantised_gather_kernel,
         {.grid = dim3(std::max(most, 1), tiles), .threads = kWarps * kWarp}, matmul, work.rows,
         work.workspace);
}

}  // namespace godwit::cuda
