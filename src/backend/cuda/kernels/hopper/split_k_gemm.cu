#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/hopper/epilogue.cuh"
#include "backend/cuda/kernels/hopper/hopper.hpp"
#include "backend/cuda/kernels/hopper/instructions.cuh"

// The memory-bound GEMM, with split-K across a cluster that owns one tile of one matmul. Blocks are
// warp-specialised: one producer thread fills a ring of stages with weights through TMA, starting
// while earlier kernels still run, and another loads the input rows once they exist. The weights
// are wgmma's M operand, so rows are padded only to 8.

namespace godwit::cuda::hopper {
namespace {

constexpr int kGroupOutputs = 64;
constexpr int kMostStages = 24;

struct Batch {
  struct Member {
    CUtensorMap matrix, in;
    Epilogue output;
    int steps;
  };

  int rows, stages, depth, window;
  bool by_input;
  Eviction eviction;
  PrefetchList next;
  int first_tile[kMostMatMuls + 1];
  Member members[kMostMatMuls];
};

struct StageBarriers {
  MBarrier weights, rows, free;
};

/// A stage has `depth` boxes of weights for each warp group, and then as many of rows.
template <int kGroups, int kRows>
struct Ring {
  static constexpr int kRowBytes = kRows * kLineBytes;

  unsigned start;
  int stages, depth;
  StageBarriers* barriers;

  __device__ unsigned weights(int stage, int group) const {
    return start + depth * (stage * (kGroups * kSquareBytes + kRowBytes) + group * kSquareBytes);
  }
  __device__ unsigned rows(int stage) const { return weights(stage, kGroups); }
};

struct Share {
  int first_output, first_row, first_step, steps;
};

template <int kGroups, int kRows>
__device__ void load_weights(const Batch& batch, const CUtensorMap& matrix, const Share& share,
                             const Ring<kGroups, kRows>& ring) {
  Cursor cursor;
  for (int step = 0; step < share.steps; ++step, cursor.advance(ring.stages)) {
    StageBarriers& barriers = ring.barriers[cursor.stage];
    if (step >= ring.stages) {
      barriers.free.wait(cursor.parity ^ 1);
    } else if (step >= batch.window && !ring.barriers[0].rows.test_wait(0)) {
      // Throttled, or these loads would delay those of the kernels that this one waits for.
      ring.barriers[step - batch.window].weights.wait(0);
    }
    barriers.weights.arrive_expect_tx(kGroups * ring.depth * kSquareBytes);
    const int input = (share.first_step + step) * ring.depth * kLineHalves;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const unsigned to = ring.weights(cursor.stage, group);
      const int output = share.first_output + group * kGroupOutputs;
      if (batch.by_input) {
        tma_load(to, matrix, output, input, barriers.weights, batch.eviction);
      } else if (ring.depth == 1) {
        tma_load(to, matrix, input, output, barriers.weights, batch.eviction);
      } else {
        tma_load_3d(to, matrix, input, output, barriers.weights, batch.eviction);
      }
    }
  }
}

template <int kGroups, int kRows>
__device__ void load_rows(const CUtensorMap& in, const Share& share,
                          const Ring<kGroups, kRows>& ring) {
  prefetch_tensor_map(in);
  pdl_wait();
  Cursor cursor;
  for (int step = 0; step < share.steps; ++step, cursor.advance(ring.stages)) {
    StageBarriers& barriers = ring.barriers[cursor.stage];
    if (step >= ring.stages) barriers.free.wait(cursor.parity ^ 1);
    barriers.rows.arrive_expect_tx(ring.depth * ring.kRowBytes);
    const unsigned to = ring.rows(cursor.stage);
    const int input = (share.first_step + step) * ring.depth * kLineHalves;
    if (ring.depth == 1) {
      tma_load(to, in, input, share.first_row, barriers.rows, Eviction::Normal);
    } else {
      tma_load_3d(to, in, input, share.first_row, barriers.rows, Eviction::Normal);
    }
  }
}

template <bool kByInput, int kGroups, int kRows>
__device__ void multiply_stages(float (&sums)[kRows / 2], int group, int steps,
                                const Ring<kGroups, kRows>& ring) {
  // Small wgmmas that share an accumulator would serialise, so two accumulators alternate.
  constexpr int kChains = kRows <= 32 ? 2 : 1;
  float chains[kChains][kRows / 2] = {};
  Cursor cursor;
  for (auto& chain : chains) pin(chain);
  for (int step = 0; step < steps; ++step, cursor.advance(ring.stages)) {
    StageBarriers& barriers = ring.barriers[cursor.stage];
    barriers.weights.wait(cursor.parity);
    barriers.rows.wait(cursor.parity);
#pragma unroll 1
    for (int box = 0; box < ring.depth; ++box) {
      const unsigned weights = ring.weights(cursor.stage, group) + box * kSquareBytes;
      const unsigned rows = ring.rows(cursor.stage) + box * ring.kRowBytes;
      wgmma_fence();
#pragma unroll
      for (int input = 0; input < kLineHalves; input += kWgmmaK) {
        wgmma<kRows, kByInput, false>(chains[input / kWgmmaK % kChains],
                                      wgmma_descriptor(weights, input, kByInput),
                                      wgmma_descriptor(rows, input));
      }
      wgmma_commit();
    }
    wgmma_wait<0>();
    if (threadIdx.x % kWarp == 0) barriers.free.arrive();
  }
  for (auto& chain : chains) pin(chain);
#pragma unroll
  for (int i = 0; i < kRows / 2; ++i)
    sums[i] = kChains == 1 ? chains[0][i] : chains[0][i] + chains[kChains - 1][i];
}

/// Adds up the parts of a row, which are in the same thread.
template <int kParts, int kSums, int kLineFloats>
__device__ void store_sums(const float (&sums)[kSums], float (*lines)[kLineFloats]) {
  float* own =
      &lines[threadIdx.x % 4 * 2 / kParts][threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4];
#pragma unroll
  for (int i = 0; i < kSums; i += kParts) {
    own[(i / 4 * 8 + i % 2) / kParts * kLineFloats + i / 2 % 2 * 8] =
        kParts == 1 ? sums[i] : sums[i] + sums[i + 1];
  }
}

template <int kGroups, int kRows, int kParts>
__global__ void __launch_bounds__(kGroups* kWarpGroup + 2 * kWarp, 2)
    split_k_gemm_kernel(const __grid_constant__ Batch batch) {
  constexpr int kOutputs = kGroups * kGroupOutputs;
  __shared__ StageBarriers barriers[kMostStages];

  pdl_launch_dependents();
  std::byte* memory = tma_shared<Tiling::kMostBytes + kBoxAlignment>();
  const Ring<kGroups, kRows> ring{shared_address(memory), batch.stages, batch.depth, barriers};
  if (threadIdx.x < kMostStages) {
    barriers[threadIdx.x].weights.init(1);
    barriers[threadIdx.x].rows.init(1);
    barriers[threadIdx.x].free.init(kGroups * kWarpGroup / kWarp);
    MBarrier::fence_init();
  }

  const int tile = blockIdx.y;
  int index = 0;
  while (tile >= batch.first_tile[index + 1]) ++index;
  const Batch::Member& member = batch.members[index];
  const int splits = cooperative_groups::this_cluster().num_blocks();
  const int split = blockIdx.x % splits;
  const int first_step = member.steps * split / splits;
  const Share share{(tile - batch.first_tile[index]) * kOutputs,
                    static_cast<int>(blockIdx.x) / splits * kRows, first_step,
                    member.steps * (split + 1) / splits - first_step};
  const Epilogue output = member.output;
  __syncthreads();

  auto* lines = reinterpret_cast<SumLine<kOutputs>*>(memory);
  const int group = __shfl_sync(kAllLanes, threadIdx.x / kWarpGroup, 0);
  float sums[kRows / 2] = {};
  if (group == kGroups) {
    if (threadIdx.x % kWarpGroup == 0) load_weights(batch, member.matrix, share, ring);
    if (threadIdx.x % kWarpGroup == kWarp) load_rows(member.in, share, ring);
    __syncwarp();
    if (threadIdx.x % kWarpGroup >= kWarp) prefetch_share(batch.next);
    __syncwarp();
  } else {
    pdl_wait();
    if (batch.by_input) {
      multiply_stages<true>(sums, group, share.steps, ring);
    } else {
      multiply_stages<false>(sums, group, share.steps, ring);
    }
  }
  // The sums reuse the ring's memory, once every consumer has finished with it.
  __syncthreads();
  if (group < kGroups) store_sums<kParts>(sums, lines);
  const int rows = min(kRows, batch.rows - share.first_row);
  split_k_epilogue<kOutputs, (kRows > 16 ? 4 : 1)>(output, lines, share.first_row / kParts,
                                                   rows / kParts, share.first_output);
}

using Kernel = void (*)(Batch);

template <int kParts, int kRows = 8>
Kernel kernel_for(const Tiling& tiling) {
  if constexpr (kRows < 128) {
    if (tiling.rows > kRows) return kernel_for<kParts, 2 * kRows>(tiling);
  }
  return tiling.outputs == kGroupOutputs ? split_k_gemm_kernel<1, kRows, kParts>
                                         : split_k_gemm_kernel<2, kRows, kParts>;
}

}  // namespace

void split_k_gemm(Queue queue, const MatMulGroup& work, const Tiling& tiling,
                  const PrefetchList& next) {
  const int depth = tiling.depth;
  Batch batch{.rows = work.rows,
              .depth = depth,
              .window = tiling.window,
              .by_input = work.by_input,
              .eviction = work.rows <= tiling.rows ? Eviction::First : Eviction::Normal,
              .next = next};
  const auto by_line = [depth](const Rows& rows, int count, int lines) {
    return depth == 1 ? tensor_map_of(rows, count, lines)
                      : tensor_map_3d_of(rows, count, lines, depth);
  };
  int count = 0;
  int most_steps = 0;
  for (const MatMulArgs& matmul : work.matmuls) {
    const Rows& matrix = matmul.matrix.rows;
    const int steps = ceil_div(matmul.in.width, depth * kLineHalves);
    most_steps = std::max(most_steps, ceil_div(steps, tiling.splits));
    batch.members[count] = {work.by_input
                                ? tensor_map_of(matrix, matmul.in.width, depth * kLineHalves)
                                : by_line(matrix, matmul.out.width, kGroupOutputs),
                            by_line(matmul.in, work.rows, tiling.rows),
                            {matmul.out, matmul.activation, matmul.accumulate},
                            steps};
    batch.first_tile[count + 1] =
        batch.first_tile[count] + ceil_div(matmul.out.width, tiling.outputs);
    ++count;
  }
  const int stage_bytes = depth * (tiling.outputs + tiling.rows) * kLineBytes;
  batch.stages = std::clamp(std::min(tiling.bytes / stage_bytes, most_steps), 1, kMostStages);
  const int sum_bytes = tiling.rows * (tiling.outputs + 4) * static_cast<int>(sizeof(float));
  launch(queue, work.matmuls.front().in.parts == 1 ? kernel_for<1>(tiling) : kernel_for<2>(tiling),
         {.grid = dim3(tiling.splits * ceil_div(work.rows, tiling.rows), batch.first_tile[count]),
          .threads = dim3(tiling.outputs / kGroupOutputs * kWarpGroup + 2 * kWarp),
          .shared = std::max(batch.stages * stage_bytes, sum_bytes) + kBoxAlignment,
          .cluster = tiling.splits},
         batch);
}

}  // namespace godwit::cuda::hopper
