#include <algorithm>

#include <cooperative_groups.h>

#include "backend/cuda/kernels/hopper/epilogue.cuh"
#include "backend/cuda/kernels/hopper/hopper.hpp"
#include "backend/cuda/kernels/hopper/instructions.cuh"

// The compute-bound GEMM: persistent and warp-specialised. Each SM keeps one block, which loops
// over tiles of 128 rows. A producer thread issues TMA loads ahead, across tile boundaries, two
// consumer warp groups run wgmma, and the epilogue stores through TMA. In a cluster of two, each
// block multicasts half of the weights.

namespace godwit::cuda::hopper {
namespace {

constexpr int kGroups = 2;
constexpr int kWarps = kGroups * kWarpGroup / kWarp;
constexpr int kWarpRows = 16;
constexpr int kTileRows = kWarps * kWarpRows;
constexpr int kRingBytes = 192 << 10;
constexpr int kOutBoxBytes = kWarpRows * kLineBytes;
constexpr int kOutBoxes = 2;  // Of each warp.
constexpr int kSharedBytes = kRingBytes + kWarps * kOutBoxes * kOutBoxBytes + kBoxAlignment;

struct Batch {
  struct Member {
    CUtensorMap matrix, in, out;
    Activation activation;
    bool half, accumulate;
    int steps, width;
  };

  int team;   ///< The cluster size: the blocks that share weights.
  int spans;  ///< Groups of row tiles, with one tile per block of a cluster.
  int band;   ///< Spans that sweep all outputs together, so that they stay in L2.
  int count;
  bool by_input;
  int first_column[kMostMatMuls + 1];  ///< In tiles.
  Member members[kMostMatMuls];
};

struct Tile {
  const Batch::Member& member;
  int first_row, first_output;
};

template <int kOutputs, class Visit>
__device__ void for_own_tiles(const Batch& batch, const Visit& visit) {
  const int columns = batch.first_column[batch.count];
  for (int n = blockIdx.x / batch.team; n < columns * batch.spans; n += gridDim.x / batch.team) {
    const int first_span = n / (columns * batch.band) * batch.band;
    const int spans = min(batch.band, batch.spans - first_span);
    const int within = n - first_span * columns;
    const int column = within / spans;
    int index = 0;
    while (column >= batch.first_column[index + 1]) ++index;
    const int row = (first_span + within % spans) * batch.team + blockIdx.x % batch.team;
    visit(Tile{batch.members[index], row * kTileRows,
               (column - batch.first_column[index]) * kOutputs});
  }
}

template <int kOutputs>
struct Ring {
  static constexpr int kStageBytes = (kTileRows + kOutputs) * kLineBytes;
  static constexpr int kStages = kRingBytes / kStageBytes;

  unsigned start;
  MBarrier *full, *empty;
  Cursor cursor;

  __device__ unsigned rows() const { return start + cursor.stage * kStageBytes; }
  __device__ unsigned weights() const { return rows() + kTileRows * kLineBytes; }
};

template <int kOutputs>
__device__ void load_tile(const Batch& batch, const Tile& tile, Ring<kOutputs>& ring) {
  for (int step = 0; step < tile.member.steps; ++step, ring.cursor.advance(ring.kStages)) {
    MBarrier& full = ring.full[ring.cursor.stage];
    ring.empty[ring.cursor.stage].wait(ring.cursor.parity ^ 1);
    full.arrive_expect_tx(ring.kStageBytes);
    const int input = step * kLineHalves;
    tma_load(ring.rows(), tile.member.in, input, tile.first_row, full, Eviction::Normal);
#pragma unroll
    for (int box = 0; box < kOutputs / kLineHalves; ++box) {
      const int output = tile.first_output + box * kLineHalves;
      const int column = batch.by_input ? output : input;
      const int row = batch.by_input ? input : output;
      const unsigned to = ring.weights() + box * kSquareBytes;
      if (batch.team == 1) {
        tma_load(to, tile.member.matrix, column, row, full, Eviction::Normal);
      } else if (box % 2 == blockIdx.x % 2) {
        tma_load_multicast(to, tile.member.matrix, column, row, full);
      }
    }
  }
}

template <bool kByInput, int kOutputs>
__device__ void multiply_tile(float (&sums)[kOutputs / 2], int group, int team, int steps,
                              Ring<kOutputs>& ring) {
  int last = 0;
  const auto free_last = [&] {
    if (const int lane = threadIdx.x % kWarp; lane < team) ring.empty[last].arrive_in(lane);
  };
  pin(sums);
  for (int step = 0; step < steps; ++step, ring.cursor.advance(ring.kStages)) {
    ring.full[ring.cursor.stage].wait(ring.cursor.parity);
    wgmma_fence();
#pragma unroll
    for (int input = 0; input < kLineHalves; input += kWgmmaK) {
      wgmma<kOutputs, false, kByInput>(sums,
                                       wgmma_descriptor(ring.rows() + group * kSquareBytes, input),
                                       wgmma_descriptor(ring.weights(), input, kByInput));
    }
    wgmma_commit();
    wgmma_wait<1>();
    if (step > 0) free_last();
    last = ring.cursor.stage;
  }
  wgmma_wait<0>();
  pin(sums);
  free_last();
}

/// The epilogue: stores a warp's rows through TMA, box by box. Each element gets at most one
/// addition, so the result is deterministic.
template <class T, int kCount>
__device__ void write_rows(const Tile& tile, const float (&sums)[kCount], std::byte* boxes,
                           int& turn) {
  constexpr int kColumns = kLineBytes / sizeof(T);
  const int lane = threadIdx.x % kWarp;
  const int first_row = tile.first_row + threadIdx.x / kWarp * kWarpRows;
#pragma unroll
  for (int first = 0; first < 2 * kCount; first += kColumns) {
    if (tile.first_output + first >= tile.member.width) break;
    float values[kColumns / 2];
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) values[i] = sums[first / 2 + i];
    activate_all(tile.member.activation, values);
    std::byte* box = boxes + turn++ % kOutBoxes * kOutBoxBytes;
    if (lane == 0) tma_store_wait<kOutBoxes - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kColumns / 2; i += 2) {
      const int line = lane / 4 + i / 2 % 2 * 8;
      const int byte = (i / 4 * 8 + lane % 4 * 2) * sizeof(T);
      store(reinterpret_cast<T*>(box + line * kLineBytes + (byte ^ lane / 4 * 16)),
            Pair{values[i], values[i + 1]});
    }
    fence_proxy_async();
    __syncwarp();
    if (lane == 0) {
      tma_store(shared_address(box), tile.member.out, tile.first_output + first, first_row,
                tile.member.accumulate);
    }
  }
}

template <int kOutputs>
__global__ void __launch_bounds__((kWarps + 1) * kWarp, 1)
    persistent_gemm_kernel(const __grid_constant__ Batch batch) {
  constexpr int kStages = Ring<kOutputs>::kStages;
  __shared__ MBarrier full[kStages];
  __shared__ MBarrier empty[kStages];

  pdl_launch_dependents();
  std::byte* memory = tma_shared<kSharedBytes>();
  Ring<kOutputs> ring{shared_address(memory), full, empty};
  if (threadIdx.x < kStages) {
    full[threadIdx.x].init(1);
    empty[threadIdx.x].init(kWarps * batch.team);
    MBarrier::fence_init();
  }
  if (static_cast<int>(threadIdx.x) < batch.count) {
    const Batch::Member& member = batch.members[threadIdx.x];
    for (const CUtensorMap* map : {&member.matrix, &member.in, &member.out})
      prefetch_tensor_map(*map);
  }
  cooperative_groups::this_cluster().sync();
  pdl_wait();

  const int group = __shfl_sync(kAllLanes, threadIdx.x / kWarpGroup, 0);
  if (group == kGroups) {
    if (threadIdx.x % kWarp == 0)
      for_own_tiles<kOutputs>(batch, [&](const Tile& tile) { load_tile(batch, tile, ring); });
    __syncwarp();
  } else {
    std::byte* boxes = memory + kRingBytes + threadIdx.x / kWarp * kOutBoxes * kOutBoxBytes;
    int turn = 0;
    for_own_tiles<kOutputs>(batch, [&](const Tile& tile) {
      float sums[kOutputs / 2] = {};
      if (batch.by_input) {
        multiply_tile<true>(sums, group, batch.team, tile.member.steps, ring);
      } else {
        multiply_tile<false>(sums, group, batch.team, tile.member.steps, ring);
      }
      if (tile.member.half) {
        write_rows<__half>(tile, sums, boxes, turn);
      } else {
        write_rows<float>(tile, sums, boxes, turn);
      }
    });
    tma_store_wait<0>();
  }
  // A block must not exit while its partner may still arrive at its barriers.
  cooperative_groups::this_cluster().sync();
}

}  // namespace

void persistent_gemm(Queue queue, const MatMulGroup& work, int tile_outputs, int sm_count) {
  const int row_tiles = ceil_div(work.rows, kTileRows);
  int team = row_tiles % 2 == 0 ? 2 : 1;
  Batch batch{
      .team = team, .spans = row_tiles / team, .band = 16 / team, .by_input = work.by_input};
  for (const MatMulArgs& matmul : work.matmuls) {
    const int n = batch.count++;
    const int matrix_rows = work.by_input ? matmul.in.width : matmul.out.width;
    batch.members[n] = {tensor_map_of(matmul.matrix.rows, matrix_rows, kLineHalves),
                        tensor_map_of(matmul.in, work.rows, kTileRows),
                        tensor_map_of(matmul.out, work.rows, kWarpRows),
                        matmul.activation,
                        matmul.out.half,
                        matmul.accumulate,
                        ceil_div(matmul.in.width, kLineHalves),
                        matmul.out.width};
    batch.first_column[n + 1] = batch.first_column[n] + ceil_div(matmul.out.width, tile_outputs);
  }
  const int teams = std::min(sm_count / team, batch.first_column[batch.count] * batch.spans);
  launch(queue,
         tile_outputs == 128   ? persistent_gemm_kernel<128>
         : tile_outputs == 192 ? persistent_gemm_kernel<192>
                               : persistent_gemm_kernel<256>,
         {.grid = dim3(teams * team),
          .threads = (kWarps + 1) * kWarp,
          .shared = kSharedBytes,
          .cluster = team},
         batch);
}

}  // namespace godwit::cuda::hopper
