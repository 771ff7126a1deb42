#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/hopper/epilogue.cuh"
#include "backend/cuda/kernels/hopper/instructions.cuh"
#include "backend/cuda/kernels/quantised.hpp"
#include "backend/cuda/kernels/tiles.cuh"

// GEMM with quantised matrices. As in split_k_gemm.cu, a cluster owns one tile of one matmul. Each
// warp dequantises a step of its outputs into registers while wgmma runs on the step before. The
// warps take turns to refill the ring, since a ninth, producer warp would leave too few registers.

namespace godwit::cuda::hopper {
namespace {

constexpr int kWarps = kPanelTiles;
constexpr int kMostRows = 256;
constexpr int kMostSlots = 8;
constexpr int kMostStages = 2 * kMostSlots - 1;
constexpr int kHalfStepBytes = kPanelTiles * sizeof(HalfTile);
static_assert(kStepInputs == kLineHalves);

struct Batch {
  struct Member {
    CUtensorMap in;
    CUtensorMap halves;  ///< Of an fp16 matrix.
    const std::byte* weights;
    std::int64_t output_stride, input_stride;  ///< From a slot's weights to the next, in bytes.
    TileFormat format;
    Epilogue output;
    int tiles, slots;
  };

  int rows, split_shift;
  Eviction eviction;
  int first_tile[kMostMatMuls + 1];
  Member members[kMostMatMuls];
};

__host__ __device__ inline int slot_bytes_of(const auto& format) {
  return format.bits == 0 ? kTileSteps * kHalfStepBytes : kPanelTiles * format.tile_bytes();
}

/// Broadcasts a warp-uniform value, which the compiler would otherwise recompute in every step.
template <class T>
__device__ T kept(T value) {
  return __shfl_sync(kAllLanes, value, 0);
}

struct Share {
  int first_output, first_row;
  int first_tile, end_tile;  ///< Along K.
};

/// A stage has the rows of one step. A slot has the weights of two, which arrive with the first's
/// rows. With one stage fewer than two for each slot, a slot is free whenever that stage is.
template <int kRows>
struct Ring {
  const Batch::Member& member;
  Share share;
  std::byte* memory;
  int slots, slot_bytes;
  MBarrier *full, *empty;

  __device__ int stages() const { return 2 * slots - 1; }
  __device__ unsigned rows(int stage) const {
    return shared_address(memory) + stage * kRows * kLineBytes;
  }
  __device__ std::byte* weights(int slot) const {
    return memory + stages() * kRows * kLineBytes + slot * slot_bytes;
  }

  /// For a step that counts from the share's first.
  __device__ void load_weights(bool half, int stage, int slot, int step, Eviction eviction) const {
    const int along = share.first_tile + step / kTileSteps;
    const bool first = step % kTileSteps == 0;
    full[stage].arrive_expect_tx(kRows * kLineBytes + (first ? slot_bytes : 0));
    if (!first) return;
    const unsigned to = shared_address(weights(slot));
    if (!half) {
      return bulk_load(to,
                       member.weights + share.first_output / kPanelOutputs * member.output_stride +
                           along * member.input_stride,
                       slot_bytes, full[stage], eviction);
    }
    for (int n = 0; n < kTileSteps; ++n) {
      tma_load(to + n * kHalfStepBytes, member.halves, along * kTileInputs + n * kStepInputs,
               share.first_output, full[stage], eviction);
    }
  }

  __device__ void load_rows(int stage, int step) const {
    tma_load(rows(stage), member.in, share.first_tile * kTileInputs + step * kStepInputs,
             share.first_row, full[stage], Eviction::Normal);
  }
};

// clang-format off
#define GODWIT_WGMMA_RS(rows, count, operands)                                              \
  if constexpr (kRows == rows)                                                                  \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #rows "k16.f32.f16.f16 {"                  \
                 GODWIT_NAMES_##count "}, " operands ", 1, 1, 1, 0;" : GODWIT_SUMS_##count(0)   \
                 : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "l"(rows_in))
// clang-format on

/// With A in registers, which must not change until the wgmma has completed.
template <int kRows>
__device__ inline void wgmma(float (&sums)[kRows / 2], const HalfBlock& weights,
                             std::uint64_t rows_in) {
  GODWIT_WGMMA_RS(32, 16, "{%16, %17, %18, %19}, %20");
  GODWIT_WGMMA_RS(64, 32, "{%32, %33, %34, %35}, %36");
  GODWIT_WGMMA_RS(128, 64, "{%64, %65, %66, %67}, %68");
  GODWIT_WGMMA_RS(256, 128, "{%128, %129, %130, %131}, %132");
}

template <int kRows>
__device__ __forceinline__ void multiply_stages(float (&sums)[kRows / 2], const auto& format,
                                                const Ring<kRows>& ring, Eviction eviction) {
  const int steps = (ring.share.end_tile - ring.share.first_tile) * kTileSteps;
  const int warp = kept(threadIdx.x / kWarp);
  const bool leader = lane_index() == 0;
  Cursor cursor;
  Cursor last;
  int slot = 0;
  int last_slot = 0;
  pin(sums);
#pragma unroll 1
  for (int first = 0; first < steps; first += kTileSteps) {
#pragma unroll
    for (int half = 0; half < kTileSteps; ++half) {
      const int step = first + half;
      const int refill = step - 1 + ring.stages();
      const bool refills = step > 0 && refill < steps;
      ring.full[cursor.stage].wait(cursor.parity);
      const std::byte* start = ring.weights(slot);
      StepWeights weights =
          format.bits == 0
              ? StepWeights::of_halves(start + half * kHalfStepBytes + warp * sizeof(HalfTile))
              : read_quantised_step(format, start, warp, half);
      // Keeps the compiler from delaying the dequantisation.
      for (HalfBlock& block : weights.blocks)
        asm volatile("" : "+r"(block.x), "+r"(block.y), "+r"(block.z), "+r"(block.w)::"memory");
      wgmma_fence();
#pragma unroll
      for (int n = 0; n < kStepBlocks; ++n)
        wgmma<kRows>(sums, weights.blocks[n],
                     wgmma_descriptor(ring.rows(cursor.stage), n * kWgmmaK));
      wgmma_commit();
      wgmma_wait<1>();
      __syncwarp();  // The leader arrives for every lane's reads.
      if (refills && leader) ring.empty[last.stage].arrive();
      if (refills && (step & (kWarps - 1)) == warp) {
        ring.empty[last.stage].wait(last.parity);
        if (leader) {
          ring.load_weights(format.bits == 0, last.stage, last_slot, refill, eviction);
          ring.load_rows(last.stage, refill);
        }
        __syncwarp();
      }
      last = cursor;
      cursor.advance(ring.stages());
    }
    last_slot = slot;
    slot = slot + 1 == ring.slots ? 0 : slot + 1;
  }
  wgmma_wait<0>();
  pin(sums);
}

constexpr int most_resident(int rows) { return rows == kMostRows ? 1 : 2; }

constexpr int kSharedBytes = 228 << 10;  // Per SM.

/// The most shared memory per block if `blocks` of them are to fit on an SM.
constexpr int room_for(int blocks) { return kSharedBytes / blocks - (3 << 10); }

constexpr int kMostSharedBytes = room_for(1) + kBoxAlignment;

template <int kRows>
__global__ void __launch_bounds__(kWarps* kWarp, kRows <= 32 ? 3 : most_resident(kRows))
    quantised_gemm_kernel(const __grid_constant__ Batch batch) {
  __shared__ MBarrier barriers[2 * kMostStages];
  auto* const full =
      static_cast<MBarrier*>(__cvta_shared_to_generic(kept(shared_address(barriers))));
  MBarrier* const empty = full + kMostStages;

  pdl_launch_dependents();
  if (threadIdx.x < kMostStages) {
    full[threadIdx.x].init(1);
    empty[threadIdx.x].init(kWarps);
    MBarrier::fence_init();
  }

  const int tile = blockIdx.y;
  int index = 0;
  while (tile >= batch.first_tile[index + 1]) ++index;
  const Batch::Member& member = batch.members[index];
  const int split = blockIdx.x & ((1 << batch.split_shift) - 1);
  const int tiles = member.tiles;
  const Share share{(tile - batch.first_tile[index]) * kPanelOutputs,
                    static_cast<int>(blockIdx.x >> batch.split_shift) * kRows,
                    kept(tiles * split >> batch.split_shift),
                    kept(tiles * (split + 1) >> batch.split_shift)};
  std::byte* memory = tma_shared<kMostSharedBytes>();
  const Ring<kRows> ring{member, share, memory, member.slots, slot_bytes_of(member.format),
                         full,   empty};
  __syncthreads();

  const int steps = (share.end_tile - share.first_tile) * kTileSteps;
  const int filled = threadIdx.x == 0 ? min(steps, ring.stages()) : 0;
  if (threadIdx.x == 0) prefetch_tensor_map(member.in);
#pragma unroll 1
  for (int stage = 0; stage < filled; ++stage)
    ring.load_weights(member.format.bits == 0, stage, stage / kTileSteps, stage, batch.eviction);
  pdl_wait();
#pragma unroll 1
  for (int stage = 0; stage < filled; ++stage) ring.load_rows(stage, stage);
  __syncwarp();

  float sums[kRows / 2];
#pragma unroll
  for (int i = 0; i < kRows / 2; ++i) sums[i] = 0;
  with_format(member.format, [&](const auto& format) GODWIT_INLINE {
    multiply_stages(sums, format, ring, batch.eviction);
  });

  // The sums reuse the ring's memory.
  __syncthreads();
  auto* lines = reinterpret_cast<SumLine<kPanelOutputs>*>(memory);
#pragma unroll
  for (int i = 0; i < kRows / 2; ++i) {
    lines[threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2]
         [threadIdx.x / kWarp * kTileOutputs + own_output(member.format, i / 2 % 2)] = sums[i];
  }
  split_k_epilogue<kPanelOutputs, 4>(member.output, lines, share.first_row,
                                     min(kRows, batch.rows - share.first_row), share.first_output);
}

using Kernel = void (*)(Batch);

template <int kRows = 32>
Kernel kernel_for(int tile_rows) {
  if constexpr (kRows < kMostRows) {
    if (tile_rows > kRows) return kernel_for<2 * kRows>(tile_rows);
  }
  return quantised_gemm_kernel<kRows>;
}

}  // namespace

void quantised_gemm(Queue queue, const GemmWork& work) {
  int tiles = 0;
  int depth = 0;
  for (const MatMulArgs& matmul : work.matmuls) {
    tiles += ceil_div(matmul.out.width, kPanelOutputs);
    depth = std::max(depth, tiles_along(matmul.matrix));
  }
  const int tile_rows = std::clamp<int>(std::bit_ceil<unsigned>(work.rows), 32, kMostRows);
  const int passes = ceil_div(work.rows, tile_rows);
  const int resident = most_resident(tile_rows);
  const auto pays = [&](int splits) {
    const int blocks = tiles * passes * splits;
    // Clusters of four blocks that each fill an SM cannot use every SM.
    if (resident == 1) return blocks <= work.sm_count * (splits >= 4 ? 7 : 8) / 8;
    // Adding up many rows costs more than a second short block on an SM gains.
    return blocks <= work.sm_count * (tile_rows < 128 || depth >= 8 * splits ? 2 : 1);
  };
  int splits = 1;
  while (splits < (work.by_input ? kMostSplits : kMostSplits / 2) && depth >= 2 * splits &&
         pays(2 * splits))
    splits *= 2;

  Batch batch{.rows = work.rows,
              .split_shift = std::countr_zero<unsigned>(splits),
              .eviction = passes == 1 ? Eviction::First : Eviction::Normal};
  const int room = room_for(tile_rows <= 32 ? 3 : resident);
  int bytes = tile_rows * static_cast<int>(sizeof(SumLine<kPanelOutputs>));
  for (std::size_t n = 0; n < work.matmuls.size(); ++n) {
    const MatMulArgs& matmul = work.matmuls[n];
    const Matrix& matrix = matmul.matrix;
    const std::int64_t panel = slot_bytes_of(matrix.format);
    const int row_bytes = tile_rows * kLineBytes;
    const int slot_bytes = slot_bytes_of(matrix.format) + kTileSteps * row_bytes;
    const int slots = std::clamp(
        std::min((room + row_bytes) / slot_bytes, ceil_div(tiles_along(matrix), splits) + 1), 2,
        kMostSlots);
    batch.members[n] = {
        .in = tensor_map_of(matmul.in, work.rows, tile_rows),
        .weights = static_cast<const std::byte*>(matrix.rows.data),
        .output_stride = matrix.format.panels ? panel : panel * tiles_along(matrix),
        .input_stride = matrix.format.panels ? panel * matrix.output_tiles / kPanelTiles : panel,
        .format = matrix.format,
        .output = {matmul.out, matmul.activation, matmul.accumulate},
        .tiles = tiles_along(matrix),
        .slots = slots};
    if (matrix.format.bits == 0)
      batch.members[n].halves = tensor_map_of(matrix.rows, matmul.out.width, kPanelOutputs);
    bytes = std::max(bytes, slots * slot_bytes - row_bytes);
    batch.first_tile[n + 1] = batch.first_tile[n] + ceil_div(matmul.out.width, kPanelOutputs);
  }
  // Blocks launched early crowd onto the first SMs to fall idle, unless extra shared memory keeps
  // them apart. Large clusters cannot use every SM, and need room for one more block.
  const int blocks = tiles * passes * splits;
  const int each = splits < 4 ? std::min(2, ceil_div(blocks, work.sm_count))
                              : ceil_div(blocks, work.sm_count * 3 / 4);
  const int least = each <= 2 ? kSharedBytes / (each + 1) + 1024 : 0;
  launch(queue, kernel_for(tile_rows),
         {.grid = dim3(splits * passes, tiles),
          .threads = kWarps * kWarp,
          .shared = std::max(bytes + kBoxAlignment, least),
          .cluster = splits},
         batch);
}

}  // namespace godwit::cuda::hopper
