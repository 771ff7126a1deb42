#include <algorithm>

#include "backend/cuda/kernels/hopper/epilogue.cuh"
#include "backend/cuda/kernels/hopper/gemv_int8.cuh"

// GEMV of one row with quantised matrices that have a row per output. Each SM has one
// warp-specialised block, which streams a range of tiles through a ring. Eight consumer warps split
// K and keep their inputs in registers. A producer warp loads the tiles, starting while earlier
// kernels still run, and reduces the consumers' sums.

namespace godwit::cuda::hopper {
namespace {

constexpr int kWarps = 8;
constexpr int kSteps = kMostRowInputs / (kWarps * kStepInputs);
constexpr int kMostStages = 8;

struct Batch {
  struct Member {
    const std::byte* weights;
    const __half* in;
    Epilogue output;
    Magnitudes book;
    int bits, inputs, pitch, scales;
    int lines;  ///< The outputs of a tile: 4, 8 or 16.
    int first_tile, end_tile;

    __device__ int first_output(int tile) const { return (tile - first_tile) * lines; }
  };

  int tiles, stages, stage_bytes;
  int window;  ///< The most bytes in flight while earlier kernels still run.
  bool release_early;
  Member members[kMostQuantisedMatMuls];
};

struct Barriers {
  MBarrier full[kMostStages], done[kMostStages], paced, started;
};

using WarpSums = float[kWarps][kBlockSide];

struct Ring {
  std::byte* memory;
  int stages, stage_bytes;
  Barriers& barriers;

  __device__ std::byte* weights(int stage) const { return memory + stage * stage_bytes; }
  /// The sums follow the weights, since a step may read past a tile's end.
  __device__ WarpSums& sums(int stage) const {
    return reinterpret_cast<WarpSums*>(weights(stages))[stage];
  }
};

/// The producer warp: loads the tiles from `first` to `end`, and writes their outputs.
__device__ void produce_tiles(const Batch& batch, const Ring& ring, int first, int end) {
  const int lane = threadIdx.x % kWarp;
  Barriers& barriers = ring.barriers;
  const Batch::Member* loading = batch.members;
  int parity = 0;
  const auto load = [&](int tile, int stage, bool early) {
    while (tile >= loading->end_tile) ++loading;
    const std::byte* from =
        loading->weights + std::int64_t{loading->first_output(tile)} * loading->pitch;
    std::byte* to = ring.weights(stage);
    int bytes = loading->lines * loading->pitch;
    // Throttled, or these loads would delay those of the kernels that this one waits for.
    while (early && bytes > 0 && !barriers.started.test_wait(0)) {
      const int part = min(bytes, batch.window);
      barriers.paced.arrive_expect_tx(part);
      tma_bulk_load(to, from, part, barriers.paced);
      barriers.paced.wait(parity);
      parity ^= 1, to += part, from += part, bytes -= part;
    }
    barriers.full[stage].arrive_expect_tx(bytes);
    if (bytes > 0) tma_bulk_load(to, from, bytes, barriers.full[stage]);
  };
  // Every lane arrives, since all must have read a stage's sums before they are replaced.
  const auto fill = [&](int tile, int stage, bool early) {
    lane == 0 ? load(tile, stage, early) : barriers.full[stage].arrive();
  };
#pragma unroll 1
  for (int stage = 0; stage < min(ring.stages, end - first); ++stage)
    fill(first + stage, stage, true);
  __syncwarp();

  const Batch::Member* member = batch.members;
  Cursor cursor;
#pragma unroll 1
  for (int tile = first; tile < end; ++tile, cursor.advance(ring.stages)) {
    while (tile >= member->end_tile) ++member;
    const Epilogue output = member->output;
    const int column = member->first_output(tile) + lane;
    const bool writes = lane < member->lines && column < output.rows.width;
    barriers.done[cursor.stage].wait(cursor.parity);
    float sum[1] = {};
#pragma unroll
    for (int warp = 0; warp < kWarps; warp += 2)
      sum[0] += ring.sums(cursor.stage)[warp + lane / kBlockSide][lane % kBlockSide];
    sum[0] += __shfl_xor_sync(kAllLanes, sum[0], kBlockSide);
    if (tile + ring.stages < end) fill(tile + ring.stages, cursor.stage, false);
    if (writes && output.accumulate) {
      atomicAdd(at<float>(output.rows, 0, column), sum[0]);  // One addition: deterministic.
    } else if (writes) {
      activate_all(output.activation, sum);
      put(output.rows, 0, column, sum[0]);
    }
    __syncwarp();
  }
}

/// A consumer warp: its partial sums for one matmul's tiles. Lane 4g + c has outputs g and g + 8.
template <class Step>
__device__ void multiply_tiles(const Batch::Member& member, const Ring& ring, int tiles,
                               Cursor& cursor) {
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  const RowLayout layout{member.pitch, member.scales, member.lines};
  const Magnitudes book = member.book;
  const auto first_input = [&](int n) { return (n * kWarps + warp) * kStepInputs; };
  const int inputs = member.inputs;
  uint4 runs[kSteps];
  for (int n = 0; n < kSteps; ++n)
    runs[n] = Step::load_run(member.in + first_input(n), member.inputs - first_input(n));
  const Step steps[kSteps] = {Step(runs[0]), Step(runs[1]), Step(runs[2]), Step(runs[3])};
  // A step past the row's end multiplies the first weights with zeros.
  const int start = first_input(0) < member.inputs ? first_input(0) : 0;
  const typename Step::Place place(layout, start);

#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile, cursor.advance(ring.stages)) {
    const unsigned weights = shared_address(ring.weights(cursor.stage));
    ring.barriers.full[cursor.stage].wait(cursor.parity);
    Pair sums{};
#pragma unroll
    for (int n = 0; n < kSteps; ++n) {
      // Steps are taken in pairs, so that their instructions overlap.
      if (n % 2 == 0 && n > 0 && first_input(n) >= inputs) break;
      const int input = first_input(n) < inputs ? n * kWarps * kStepInputs : 0;
      steps[n].multiply(sums, book, place, weights, input, inputs - start);
    }
    const bool lower = lane % 2 == 1;
    float sum =
        (lower ? sums[1] : sums[0]) + __shfl_xor_sync(kAllLanes, lower ? sums[0] : sums[1], 1);
    sum += __shfl_xor_sync(kAllLanes, sum, 2);
    if (lane % 4 < 2) ring.sums(cursor.stage)[warp][lane / 4 + lane % 2 * 8] = sum;
    ring.barriers.done[cursor.stage].arrive();
  }
}

constexpr int kRingBytes = 150 << 10;  // The rest is for overlapping kernels.

#ifndef __maxnreg__  // It is new in CUDA 12.4.
#define __maxnreg__(count) __launch_bounds__((kWarps + 1) * kWarp)
#endif

/// The register limit leaves room on the SM for gemv_by_input_kernel.
__global__ void __maxnreg__(80) gemv_by_output_kernel(const __grid_constant__ Batch batch) {
  __shared__ Barriers barriers;

  if (batch.release_early) pdl_launch_dependents();
  if (threadIdx.x < kMostStages) {
    barriers.full[threadIdx.x].init(kWarp);
    barriers.done[threadIdx.x].init(kWarps * kWarp);
    if (threadIdx.x == 0) barriers.paced.init(1), barriers.started.init(1);
    MBarrier::fence_init();
  }
  const Ring ring{&dynamic_shared<std::byte, kRingBytes>(), batch.stages, batch.stage_bytes,
                  barriers};
  const int first = blockIdx.x * batch.tiles / gridDim.x;
  const int end = (blockIdx.x + 1) * batch.tiles / gridDim.x;
  __syncthreads();
  if (threadIdx.x >= kWarps * kWarp) {
    pdl_launch_dependents();  // Takes effect once the consumers have called it too.
    return produce_tiles(batch, ring, first, end);
  }

  const Batch::Member* member = batch.members;
  while (first >= member->end_tile) ++member;
  pdl_wait();
  if (threadIdx.x == 0) barriers.started.arrive();
  pdl_launch_dependents();
  Cursor cursor;
#pragma unroll 1
  for (int tile = first; tile < end; tile = member->end_tile, ++member) {
    const int tiles = min(end, member->end_tile) - tile;
    if (member->bits == 4) {
      multiply_tiles<NibbleStep>(*member, ring, tiles, cursor);
    } else if (member->bits == 8) {
      multiply_tiles<ByteStep>(*member, ring, tiles, cursor);
    } else {
      multiply_tiles<HalfStep>(*member, ring, tiles, cursor);
    }
  }
}

}  // namespace

void gemv_by_output(const LaunchTarget& target, std::span<const MatMulArgs> matmuls) {
  constexpr int kMostTileBytes = 38 << 10;
  constexpr int kOverHalf = 114 << 10;  // Of an SM's shared memory.
  Batch batch{};
  for (std::size_t n = 0; n < matmuls.size(); ++n) {
    const MatMulArgs& matmul = matmuls[n];
    const auto& [rows, format] = matmul.matrix;
    const int pitch = format.bits > 0 ? format.pitch : rows.stride * 2;
    int lines = kBlockSide;
    while (lines * pitch > kMostTileBytes) lines /= 2;
    const int first_tile = batch.tiles;
    batch.tiles += ceil_div(matmul.out.width, lines);
    batch.stage_bytes = std::max(batch.stage_bytes, lines * pitch);
    batch.members[n] = {static_cast<const std::byte*>(rows.data),
                        static_cast<const __half*>(matmul.in.data),
                        {matmul.out, matmul.activation, matmul.accumulate},
                        book_of(format),
                        format.bits,
                        rows.stride,
                        pitch,
                        format.scales,
                        lines,
                        first_tile,
                        batch.tiles};
  }
  const int block_tiles = ceil_div(batch.tiles, target.sm_count);
  const int stage_bytes = batch.stage_bytes + static_cast<int>(sizeof(WarpSums));
  batch.stages = std::min({block_tiles, kMostStages, kRingBytes / stage_bytes});
  // 8-bit weights are memory-bound and gain from early loads. 4-bit ones are bound by look-ups.
  const MatMulArgs& leader = matmuls.front();
  batch.release_early = leader.matrix.format.bits == 8;
  batch.window = batch.release_early ? kMostTileBytes : kMostTileBytes / 2;
  // Small blocks crowd onto the first SMs to fall idle. Padding their shared memory keeps them
  // apart, but also keeps the next kernel from loading early, which matters only for long rows.
  const int least = leader.in.stride <= kMostRowInputs / 2 ? kOverHalf : 0;
  launch(target.queue, gemv_by_output_kernel,
         {.grid = dim3(ceil_div(batch.tiles, block_tiles)),
          .threads = dim3((kWarps + 1) * kWarp),
          .shared = std::max(batch.stages * stage_bytes, least)},
         batch);
}

}  // namespace godwit::cuda::hopper
