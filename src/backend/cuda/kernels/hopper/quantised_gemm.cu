#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/hopper/dequantise_stages.cuh"
#include "backend/cuda/kernels/hopper/epilogue.cuh"
#include "backend/cuda/kernels/quantised_tiles.cuh"

// GEMM with quantised matrices. As in split_k_gemm.cu, a cluster owns one tile of one matmul. Each
// warp dequantises 32 inputs of its outputs into registers while wgmma runs on the previous 32. The
// warps take turns to refill the ring, since a ninth, producer warp would leave too few registers.

namespace godwit::cuda::hopper {
namespace {

constexpr int kWarps = kStageOutputs / kBlockSide;
constexpr int kMostRows = 256;
constexpr int kMostStages = 12;
/// With a row per output, a box of scales lasts this many steps, so scales have their own ring.
constexpr int kScaleSteps = kBoxScales * kStrip / kStageInputs;
constexpr int kScaleBoxes = kMostStages / kScaleSteps + 1;
constexpr int kScaleBytes =
    std::max(kScaleBoxes * kStageOutputs, kMostStages* kStageInputs) * kScaleLineBytes;

struct Batch {
  static constexpr int kMost = kMostQuantisedMatMuls;

  struct Member {
    CUtensorMap codes, scales, in;
    Epilogue output;
    Magnitudes magnitudes;
    int bits, steps, stages;
  };

  int rows, split_shift;
  bool by_input;
  int first_tile[kMost + 1];
  Member members[kMost];
};

constexpr int kCodeBytes = kStageOutputs * kStageInputs / 8;  // Per stage and code bit.

/// Broadcasts a warp-uniform value, which the compiler would otherwise recompute in every step.
template <class T>
__device__ T kept(T value) {
  return __shfl_sync(kAllLanes, value, 0);
}

struct Share {
  int first_output, first_row, first_step, end_step;
};

template <int kRows>
struct Ring {
  const Batch::Member& member;
  Share share;
  unsigned start;
  int stages, stage_bytes;
  MBarrier *full, *empty;

  __device__ unsigned rows(int stage) const { return start + kScaleBytes + stage * stage_bytes; }
  __device__ unsigned codes(int stage) const { return rows(stage) + kRows * kLineBytes; }
  __device__ unsigned scales(bool by_input, int stage, unsigned step) const {
    const int line =
        by_input ? stage * kStageInputs : step / kScaleSteps % kScaleBoxes * kStageOutputs;
    return start + line * kScaleLineBytes;
  }

  __device__ void load_weights(bool by_input, int stage, unsigned step) const {
    const unsigned along = by_input ? share.first_output : step * kStageInputs;
    const unsigned across = by_input ? step * kStageInputs : share.first_output;
    const bool scaled =
        member.bits < 16 && (by_input || step % kScaleSteps == 0 || step == share.first_step);
    const int scale_bytes = (by_input ? kStageInputs : kStageOutputs) * kScaleLineBytes;
    full[stage].arrive_expect_tx(stage_bytes + (scaled ? scale_bytes : 0));
    tma_load(codes(stage), member.codes, along / 8 * member.bits, across, full[stage],
             Eviction::Normal);
    if (!scaled) return;
    tma_load(scales(by_input, stage, step), member.scales,
             along / (kBoxScales * kStrip) * kScaleLineBytes, across, full[stage],
             Eviction::Normal);
  }

  __device__ void load_rows(int stage, int step) const {
    tma_load(rows(stage), member.in, step * kStageInputs, share.first_row, full[stage],
             Eviction::Normal);
  }
};

template <class Reader, int kRows>
__device__ void multiply_stages(float (&sums)[kRows / 2], const Reader& reader,
                                const Ring<kRows>& ring) {
  const Share& share = ring.share;
  const int warp = kept(threadIdx.x / kWarp);
  const bool leader = threadIdx.x % kWarp == 0;
  Cursor cursor;
  Cursor last;
  pin(sums);
#pragma unroll 1
  for (int step = share.first_step; step < share.end_step; ++step) {
    const int refill = step - 1 + ring.stages;
    const bool refills = step > share.first_step && refill < share.end_step;
    ring.full[cursor.stage].wait(cursor.parity);
    const unsigned scales = ring.scales(Reader::kByInput, cursor.stage, step);
#pragma unroll
    for (int strip = 0; strip < kStageInputs / kStrip; ++strip) {
      StripWeights weights = reader.dequantise(ring.codes(cursor.stage), scales, step, strip);
      weights.pin();
      wgmma_fence();
#pragma unroll
      for (int n = 0; n < kStrip / kBlockSide; ++n) {
        wgmma<kRows>(sums, weights.blocks[n],
                     wgmma_descriptor(ring.rows(cursor.stage), strip * kStrip + n * kWgmmaK));
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (strip == 0 && refills && leader) ring.empty[last.stage].arrive();
    }
    if (refills && (step & (kWarps - 1)) == warp) {
      ring.empty[last.stage].wait(last.parity);
      if (leader) {
        ring.load_weights(Reader::kByInput, last.stage, refill);
        ring.load_rows(last.stage, refill);
      }
      __syncwarp();
    }
    last = cursor;
    cursor.advance(ring.stages);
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
  const Share share{(tile - batch.first_tile[index]) * kStageOutputs,
                    static_cast<int>(blockIdx.x >> batch.split_shift) * kRows,
                    kept(member.steps * split >> batch.split_shift),
                    kept(member.steps * (split + 1) >> batch.split_shift)};
  std::byte* memory = tma_shared<kMostSharedBytes>();
  const Ring<kRows> ring{member,
                         share,
                         kept(shared_address(memory)),
                         member.stages,
                         kRows * kLineBytes + member.bits * kCodeBytes,
                         full,
                         empty};
  __syncthreads();

  const int filled = threadIdx.x == 0 ? min(share.end_step - share.first_step, ring.stages) : 0;
  if (filled > 0) prefetch_tensor_map(member.in);
  for (int stage = 0; stage < filled; ++stage)
    ring.load_weights(batch.by_input, stage, share.first_step + stage);
  pdl_wait();
  for (int stage = 0; stage < filled; ++stage) ring.load_rows(stage, share.first_step + stage);
  __syncwarp();

  float sums[kRows / 2];
#pragma unroll
  for (int i = 0; i < kRows / 2; ++i) sums[i] = 0;
  OwnOutputs outputs;
  const auto multiply = [&](const auto& reader) {
    multiply_stages(sums, reader, ring);
    outputs = reader.outputs();
  };
  const ByInput by_input{{}, share.first_output};
  if (member.bits == 16) {
    multiply(HalvesByOutput{});
  } else if (member.bits == 8) {
    batch.by_input ? multiply(BytesByInput{by_input}) : multiply(BytesByOutput{});
  } else {
    batch.by_input ? multiply(NibblesByInput{by_input, member.magnitudes})
                   : multiply(NibblesByOutput{{}, member.magnitudes});
  }

  // The sums reuse the ring's memory.
  __syncthreads();
  auto* lines = reinterpret_cast<SumLine<kStageOutputs>*>(memory);
#pragma unroll
  for (int i = 0; i < kRows / 2; ++i) {
    lines[threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2][i / 2 % 2 == 0 ? outputs.upper : outputs.lower] =
        sums[i];
  }
  split_k_epilogue<kStageOutputs, (kRows > 16 ? 4 : 1)>(member.output, lines, share.first_row,
                                                        min(kRows, batch.rows - share.first_row),
                                                        share.first_output);
}

Batch::Member member_for(const MatMulArgs& matmul, int rows, int tile_rows) {
  const QuantFormat& format = matmul.matrix.format;
  const int bits = format.bits > 0 ? format.bits : 16;
  const int values = matmul.matrix.rows.stride;
  const int pitch = format.bits > 0 ? format.pitch : values * 2;
  const int lines = format.by_input ? matmul.in.width : matmul.out.width;
  const int along = format.by_input ? kStageOutputs : kStageInputs;
  const int across = format.by_input ? kStageInputs : kStageOutputs;
  const auto* data = static_cast<const std::byte*>(matmul.matrix.rows.data);
  Batch::Member member{.codes = byte_tensor_map_of(data, values / 8 * bits, pitch, lines,
                                                   {along / 8 * bits, across}),
                       .in = tensor_map_of(matmul.in, rows, tile_rows),
                       .output = {matmul.out, matmul.activation, matmul.accumulate},
                       .magnitudes = book_of(format),
                       .bits = bits,
                       .steps = ceil_div(matmul.in.stride, kStageInputs)};
  if (format.bits > 0) {
    member.scales = byte_tensor_map_of(data + format.scales, values / kStrip * 2, pitch, lines,
                                       {kScaleLineBytes, across});
  }
  return member;
}

using Kernel = void (*)(Batch);

template <int kRows = 16>
Kernel kernel_for(int tile_rows) {
  if constexpr (kRows < kMostRows) {
    if (tile_rows > kRows) return kernel_for<2 * kRows>(tile_rows);
  }
  return quantised_gemm_kernel<kRows>;
}

}  // namespace

void quantised_gemm(const LaunchTarget& target, int rows, std::span<const MatMulArgs> matmuls) {
  const bool by_input = matmuls.front().matrix.format.by_input;
  int tiles = 0;
  int steps = 0;
  for (const MatMulArgs& matmul : matmuls) {
    tiles += ceil_div(matmul.out.width, kStageOutputs);
    steps = std::max(steps, ceil_div(matmul.in.stride, kStageInputs));
  }
  const int tile_rows = std::clamp<int>(std::bit_ceil<unsigned>(rows), 16, kMostRows);
  const int passes = ceil_div(rows, tile_rows);
  const int resident = most_resident(tile_rows);
  int splits = 1;
  while (splits < (by_input ? kMostSplits : kMostSplits / 2) &&
         tiles * passes * splits * 2 <= resident * target.sm_count && steps >= 4 * splits)
    splits *= 2;

  Batch batch{
      .rows = rows, .split_shift = std::countr_zero<unsigned>(splits), .by_input = by_input};
  const int room = room_for(tile_rows <= 32 ? 3 : resident) - kScaleBytes;
  int bytes = tile_rows * static_cast<int>(sizeof(SumLine<kStageOutputs>));
  for (std::size_t n = 0; n < matmuls.size(); ++n) {
    // Unquantised matrices come last and take longest, so they start first.
    const MatMulArgs& matmul = matmuls[matmuls.size() - 1 - n];
    Batch::Member& member = batch.members[n] = member_for(matmul, rows, tile_rows);
    const int stage_bytes = tile_rows * kLineBytes + member.bits * kCodeBytes;
    member.stages =
        std::clamp(std::min(room / stage_bytes, ceil_div(member.steps, splits)), 2, kMostStages);
    bytes = std::max(bytes, kScaleBytes + member.stages * stage_bytes);
    batch.first_tile[n + 1] = batch.first_tile[n] + ceil_div(matmul.out.width, kStageOutputs);
  }
  // Blocks launched early crowd onto the first SMs to fall idle, unless extra shared memory keeps
  // them apart. Large clusters cannot use every SM, and need room for one more block.
  const int blocks = tiles * passes * splits;
  const int each = splits < 4 ? std::min(2, ceil_div(blocks, target.sm_count))
                              : ceil_div(blocks, target.sm_count * 3 / 4);
  const int least = each <= 2 ? kSharedBytes / (each + 1) + 1024 : 0;
  launch(target.queue, kernel_for(tile_rows),
         {.grid = dim3(splits * passes, tiles),
          .threads = kWarps * kWarp,
          .shared = std::max(bytes + kBoxAlignment, least),
          .cluster = splits},
         batch);
}

}  // namespace godwit::cuda::hopper
