#include <algorithm>

#include <cooperative_groups.h>

#include "backend/cuda/kernels/hopper/hopper.hpp"
#include "backend/cuda/kernels/hopper/instructions.cuh"
#include "backend/cuda/kernels/hopper/outputs.cuh"

// MatMuls of so many rows that the tensor cores set their speed. Each multiprocessor keeps one
// block, which walks through tiles of 128 rows: one thread loads ahead across the tiles' borders,
// two warp groups multiply, and the copy engine writes their results. Where blocks work in pairs,
// each loads half of the weights for both.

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

  int team;   ///< The blocks that share weights.
  int spans;  ///< Of rows, each with a tile for every block of a team.
  int band;   ///< The spans that cross all outputs together, so that they stay in the L2 cache.
  int count;
  bool by_input;
  int first_column[kMostProducts + 1];  ///< In tiles.
  Member members[kMostProducts];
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
  Barrier *full, *empty;
  Cursor cursor;

  __device__ unsigned rows() const { return start + cursor.stage * kStageBytes; }
  __device__ unsigned weights() const { return rows() + kTileRows * kLineBytes; }
};

template <int kOutputs>
__device__ void load_tile(const Batch& batch, const Tile& tile, Ring<kOutputs>& ring) {
  for (int step = 0; step < tile.member.steps; ++step, ring.cursor.advance(ring.kStages)) {
    Barrier& full = ring.full[ring.cursor.stage];
    ring.empty[ring.cursor.stage].wait(ring.cursor.parity ^ 1);
    full.arrive_and_promise(ring.kStageBytes);
    const int input = step * kLineHalves;
    load_box(ring.rows(), tile.member.in, input, tile.first_row, full, Eviction::Normal);
#pragma unroll
    for (int box = 0; box < kOutputs / kLineHalves; ++box) {
      const int output = tile.first_output + box * kLineHalves;
      const int column = batch.by_input ? output : input;
      const int row = batch.by_input ? input : output;
      const unsigned to = ring.weights() + box * kSquareBytes;
      if (batch.team == 1) {
        load_box(to, tile.member.matrix, column, row, full, Eviction::Normal);
      } else if (box % 2 == blockIdx.x % 2) {
        load_box_for_pair(to, tile.member.matrix, column, row, full);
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
    begin_products();
#pragma unroll
    for (int input = 0; input < kLineHalves; input += kDepth) {
      start_product<kOutputs, false, kByInput>(sums,
                                               describe(ring.rows() + group * kSquareBytes, input),
                                               describe(ring.weights(), input, kByInput));
    }
    end_products();
    await_products<1>();
    if (step > 0) free_last();
    last = ring.cursor.stage;
  }
  await_products<0>();
  pin(sums);
  free_last();
}

/// Hands a warp's rows to the copy engine, box by box. Each element gets one addition at most, so
/// the order of the sum is fixed.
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
    if (lane == 0) await_stores<kOutBoxes - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kColumns / 2; i += 2) {
      const int line = lane / 4 + i / 2 % 2 * 8;
      const int byte = (i / 4 * 8 + lane % 4 * 2) * sizeof(T);
      store(reinterpret_cast<T*>(box + line * kLineBytes + (byte ^ lane / 4 * 16)),
            Pair{values[i], values[i + 1]});
    }
    publish_shared();
    __syncwarp();
    if (lane == 0) {
      store_box(shared_address(box), tile.member.out, tile.first_output + first, first_row,
                tile.member.accumulate);
    }
  }
}

template <int kOutputs>
__global__ void __launch_bounds__((kWarps + 1) * kWarp, 1)
    large_kernel(const __grid_constant__ Batch batch) {
  constexpr int kStages = Ring<kOutputs>::kStages;
  __shared__ Barrier full[kStages];
  __shared__ Barrier empty[kStages];

  release_next();
  std::byte* memory = box_memory<kSharedBytes>();
  Ring<kOutputs> ring{shared_address(memory), full, empty};
  if (threadIdx.x < kStages) {
    full[threadIdx.x].init(1);
    empty[threadIdx.x].init(kWarps * batch.team);
    Barrier::publish();
  }
  if (static_cast<int>(threadIdx.x) < batch.count) {
    const Batch::Member& member = batch.members[threadIdx.x];
    for (const CUtensorMap* map : {&member.matrix, &member.in, &member.out}) prefetch_map(*map);
  }
  cooperative_groups::this_cluster().sync();
  await_previous();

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
    await_stores<0>();
  }
  // A block must outlast its partner's arrivals at its barriers.
  cooperative_groups::this_cluster().sync();
}

}  // namespace

void large_products(Queue queue, const ProductBatch& work, int tile_outputs, int processors) {
  const int row_tiles = ceil_div(work.rows, kTileRows);
  int team = row_tiles % 2 == 0 ? 2 : 1;
  Batch batch{
      .team = team, .spans = row_tiles / team, .band = 16 / team, .by_input = work.by_input};
  for (const ProductArgs& product : work.products) {
    const int n = batch.count++;
    const int matrix_rows = work.by_input ? product.in.width : product.out.width;
    batch.members[n] = {map_of(product.matrix.rows, matrix_rows, kLineHalves),
                        map_of(product.in, work.rows, kTileRows),
                        map_of(product.out, work.rows, kWarpRows),
                        product.activation,
                        product.out.half,
                        product.accumulate,
                        ceil_div(product.in.width, kLineHalves),
                        product.out.width};
    batch.first_column[n + 1] = batch.first_column[n] + ceil_div(product.out.width, tile_outputs);
  }
  const int teams = std::min(processors / team, batch.first_column[batch.count] * batch.spans);
  launch(queue,
         tile_outputs == 128   ? large_kernel<128>
         : tile_outputs == 192 ? large_kernel<192>
                               : large_kernel<256>,
         {.grid = dim3(teams * team),
          .threads = (kWarps + 1) * kWarp,
          .shared = kSharedBytes,
          .cluster = team},
         batch);
}

}  // namespace godwit::cuda::hopper
