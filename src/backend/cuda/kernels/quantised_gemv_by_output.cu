#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/quantised_tiles.cuh"

// GEMV for a few rows, with quantised matrices that have a row per output. Each block stages all
// the weights of its outputs in shared memory. The warps that share a tile of 16 outputs split K,
// in interleaved steps.
//
// Blocks are small and, with PDL, start loading before their inputs exist. So as soon as a block
// exits, a later kernel's block refills its shared memory with the weights needed next.

namespace godwit::cuda {
namespace {

constexpr int kPiece = 16;  // The bytes of the smallest copy.
constexpr int kParts = kStrip / kRun;
constexpr int kStepStrips = 4;
constexpr int kStepInputs = kStepStrips * kStrip;
constexpr int kHalfTile = kBlockSide / 2;
constexpr int kFewestOutputs = 4;
constexpr int kMostWarps = 8;

/// The shared memory that a block may count on.
__host__ __device__ constexpr int most_shared(int architecture) {
  return (architecture < 80 ? 63 : 98) << 10;
}

struct Batch {
  static constexpr int kMost = kMostQuantisedMatMuls;

  struct Member {
    MatMulArgs matmul;
    int outputs;     ///< Of a block: a power of two.
    int tile_shift;  ///< log2 of the tiles per block.
    int row_bytes;

    __device__ const std::byte* weights(int block) const {
      return static_cast<const std::byte*>(matmul.matrix.rows.data) +
             std::int64_t{block} * outputs * row_bytes;
    }
    __device__ int lines(int block) const {
      return min(outputs, matmul.out.width - block * outputs);
    }
  };

  int rows, architecture;
  int window;  ///< The most bytes in flight while earlier kernels still run.
  int first_block[kMost + 1];
  bool release_early;
  Member members[kMost];

  /// Finds a block's matmul, and makes `block` relative to it.
  __device__ const Member& find(int& block) const {
    int index = 0;
    while (block >= first_block[index + 1]) ++index;
    block -= first_block[index];
    return members[index];
  }
};

/// Eight rows of a matrix in shared memory, or four rows repeated.
struct Lines {
  const std::byte* first;
  int pitch, count;

  __device__ const std::byte* at(int line) const { return first + (line & (count - 1)) * pitch; }
  __device__ const std::byte* own() const { return at(threadIdx.x % kWarp / kParts); }
};

// In a step, lane 4g + c dequantises run c of each strip of weight row g. Past the row's end, the
// scales are zeros.

struct HalfStep {
  const std::byte* row;

  __device__ HalfStep(const Matrix& /*matrix*/, const Lines& lines, int /*step*/)
      : row(lines.own()) {}

  __device__ uint4 halves(const Matrix& matrix, int /*strip*/, int run) const {
    return run * kRun < matrix.rows.stride ? item<uint4>(row, run) : uint4{};
  }
};

struct StripScales {
  Halves<kStepStrips> scales;

  __device__ StripScales(const Matrix& matrix, const Lines& lines, int step)
      : scales(bit_cast<Halves<kStepStrips>>(
            item<HalfBits<kStepStrips>>(lines.own() + matrix.format.scales, step))) {}

  __device__ uint4 scaled(uint2 bytes, int strip) const {
    const __half2 scale = both(scales.pairs[strip / 2], strip % 2);
    return {scaled_pair(bytes.x, 0, 1, scale), scaled_pair(bytes.x, 2, 3, scale),
            scaled_pair(bytes.y, 0, 1, scale), scaled_pair(bytes.y, 2, 3, scale)};
  }
};

struct ByteStep : StripScales {
  const std::byte* row;

  __device__ ByteStep(const Matrix& matrix, const Lines& lines, int step)
      : StripScales(matrix, lines, step), row(lines.own()) {}

  __device__ uint4 halves(const Matrix& /*matrix*/, int strip, int run) const {
    return scaled(item<uint2>(row, run), strip);
  }
};

struct NibbleStep : StripScales {
  Words codes;

  __device__ NibbleStep(const Matrix& matrix, const Lines& lines, int step)
      : StripScales(matrix, lines, step),
        codes(ldmatrix(shared_address(lines.at(threadIdx.x % 8)) +
                       (step * kStepStrips + threadIdx.x % kWarp / 8) * kPiece)) {}

  __device__ uint4 halves(const Matrix& matrix, int strip, int /*run*/) const {
    return scaled(NibbleCodes::bytes(book_of(matrix.format), codes[strip]), strip);
  }
};

struct AnyStep : HalfStep {
  using HalfStep::HalfStep;

  __device__ uint4 halves(const Matrix& matrix, int /*strip*/, int run) const {
    return run * kRun < matrix.rows.stride
               ? bit_cast<uint4>(narrow(any_values(matrix.format, row, run)))
               : uint4{};
  }
};

/// One warp's partial sums. `lines` holds a tile's first 8 outputs and, if `whole`, the other 8.
template <class Step, int kRowTiles>
__device__ void multiply_steps(Quad (&sums)[kRowTiles], const MatMulArgs& matmul,
                               const Lines& lines, bool whole, int first_row, int rows, int step,
                               int stride) {
  const Matrix matrix = matmul.matrix;
  const Lines lower_lines{lines.first + (whole ? kHalfTile * lines.pitch : 0), lines.pitch,
                          lines.count};
  const int line = threadIdx.x % kWarp / kParts;
  const int part = threadIdx.x % kParts;

  // Rows past the last repeat it. Their sums are not written.
  const uint4* in[kRowTiles];
  for (int tile = 0; tile < kRowTiles; ++tile) {
    const int row = first_row + min(tile * kTileRows + line, rows - 1);
    in[tile] =
        reinterpret_cast<const uint4*>(at<__half>(matmul.in, row, step * kStepInputs)) + part;
  }
  int left = matmul.in.stride - step * kStepInputs;
  uint4 x[kStepStrips][kRowTiles] = {};
  const auto load_rows = [&](int strip) {
#pragma unroll
    for (int tile = 0; tile < kRowTiles; ++tile) {
      if (left > strip * kStrip) x[strip][tile] = in[tile][strip * kParts];
    }
  };
#pragma unroll
  for (int strip = 0; strip < kStepStrips; ++strip) load_rows(strip);

  // In the simple formats, a branch would keep the two halves' instructions from overlapping.
  const bool lower_too = whole || std::is_base_of_v<StripScales, Step>;
#pragma unroll 1
  for (; left > 0; step += stride) {
    left -= stride * kStepInputs;
    for (const uint4*& next : in) next += stride * (kStepInputs / kRun);
    const Step upper(matrix, lines, step);
    const Step lower(matrix, lower_lines, step);
#pragma unroll
    for (int strip = 0; strip < kStepStrips; ++strip) {
      const int run = (step * kStepStrips + strip) * kParts + part;
      // The order of K does not matter, provided that weights and inputs agree.
      const uint4 a = upper.halves(matrix, strip, run);
      const uint4 b = lower_too ? lower.halves(matrix, strip, run) : a;
#pragma unroll
      for (int tile = 0; tile < kRowTiles; ++tile) {
        constexpr bool kPortable = kRowTiles == kPortableTiles;
        const uint4& right = x[strip][tile];
        multiply_tile<kPortable>(sums[tile], {a.x, b.x, a.y, b.y}, {right.x, right.y});
        multiply_tile<kPortable>(sums[tile], {a.z, b.z, a.w, b.w}, {right.z, right.w});
      }
      load_rows(strip);
    }
  }
}

/// Copies weights to shared memory, and waits for them and for the kernels before.
__device__ void load_weights(const Batch& batch, std::byte* to, const std::byte* from, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (batch.architecture >= 90) {
    __shared__ hopper::MBarrier full, started;
    if (threadIdx.x == 0) {
      full.init(1);
      started.init(1);
      hopper::MBarrier::fence_init();
    }
    __syncthreads();
    // Throttled, or these loads would delay those of the kernels that this one waits for.
    for (int done = 0, parity = 0; threadIdx.x == kWarp && done < bytes; parity ^= 1) {
      const int part = started.test_wait(0) ? bytes - done : min(bytes - done, batch.window);
      full.arrive_expect_tx(part);
      tma_bulk_load(to + done, from + done, part, full);
      full.wait(parity);
      done += part;
    }
    __syncwarp();
    pdl_wait();
    if (threadIdx.x == 0) started.arrive();
    __syncthreads();
    return;
  }
#endif
#pragma unroll 4
  for (int byte = threadIdx.x * kPiece; byte < bytes; byte += blockDim.x * kPiece) {
    if (batch.architecture >= 80) {
      copy_async(to + byte, from + byte, kPiece);
    } else {
      *reinterpret_cast<uint4*>(to + byte) = __ldg(reinterpret_cast<const uint4*>(from + byte));
    }
  }
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  pdl_wait();
  __syncthreads();
}

using SumLine = float[kBlockSide + 4];

/// blockIdx.y counts passes over the rows.
template <int kRowTiles>
__global__ void __launch_bounds__(kMostWarps* kWarp, kRowTiles == 1 ? 4 : 2)
    quantised_gemv_kernel(const __grid_constant__ Batch batch) {
  constexpr int kRows = kRowTiles * kTileRows;

  if (batch.release_early) pdl_launch_dependents();
  int block = blockIdx.x;
  const Batch::Member& member = batch.find(block);
  const MatMulArgs& matmul = member.matmul;
  std::byte* const memory = &dynamic_shared<std::byte, most_shared(kArchitecture)>();
  const int first_row = blockIdx.y * kRows;
  const int rows = min(kRows, batch.rows - first_row);
  const int warp = threadIdx.x / kWarp;
  const int tile_shift = member.tile_shift;
  const int splits = blockDim.x / kWarp >> tile_shift;
  const int tile = warp & ((1 << tile_shift) - 1);
  const Lines lines{memory + tile * kBlockSide * member.row_bytes, member.row_bytes,
                    min(member.outputs, kHalfTile)};
  const bool whole = member.outputs > kHalfTile;
  load_weights(batch, memory, member.weights(block), member.lines(block) * member.row_bytes);
  pdl_launch_dependents();

  Quad sums[kRowTiles] = {};
  const auto multiply = [&]<class Step>(std::type_identity<Step>) {
    multiply_steps<Step>(sums, matmul, lines, whole, first_row, rows, warp >> tile_shift, splits);
  };
  const QuantFormat& format = matmul.matrix.format;
  if (format.bits == 0) {
    multiply(std::type_identity<HalfStep>{});
  } else if (!is_simple(format)) {
    multiply(std::type_identity<AnyStep>{});
  } else if (format.bits == 8) {
    multiply(std::type_identity<ByteStep>{});
  } else {
    multiply(std::type_identity<NibbleStep>{});
  }

  // The warps' sums reuse the weights' memory.
  __syncthreads();
  auto* partial = reinterpret_cast<SumLine(*)[kRows]>(memory);
#pragma unroll
  for (int i = 0; i < 4 * kRowTiles; ++i) {
    partial[warp][i / 4 * kTileRows + threadIdx.x % kParts * 2 + i % 2]
           [i / 2 % 2 * kHalfTile + threadIdx.x % kWarp / kParts] = sums[i / 4][i % 4];
  }
  __syncthreads();
  const int own = threadIdx.x & ((kBlockSide << tile_shift) - 1);
  const int output = block * member.outputs + own;
  if (own >= member.lines(block)) return;
  for (int row = threadIdx.x / kBlockSide >> tile_shift; row < rows;
       row += splits * kWarp / kBlockSide) {
    float sum = 0;
#pragma unroll
    for (int split = 0; split < kMostWarps; ++split) {
      if (split < splits)
        sum += partial[(split << tile_shift) + own / kBlockSide][row][own % kBlockSide];
    }
    send_output(matmul, first_row + row, output, sum);
  }
}

using Kernel = void (*)(Batch);

int row_tiles_for(int architecture, int rows) {
  if (architecture < 80) return kPortableTiles;
  return rows <= kTileRows ? 1 : rows <= kPortableTiles * kTileRows ? kPortableTiles : 4;
}

Kernel kernel_for(int row_tiles) {
  if (row_tiles == 1) return quantised_gemv_kernel<1>;
  return row_tiles == kPortableTiles ? quantised_gemv_kernel<kPortableTiles>
                                     : quantised_gemv_kernel<4>;
}

/// The most bytes in flight, over all blocks, while earlier kernels still run.
constexpr int kEarlyBytes = 5 << 19;
/// After a smaller launch, a long queue of waiting kernels costs more than their early loads gain.
constexpr int kLargeBytes = 8 << 20;
/// A step may read this many bytes past the last row.
constexpr int kSlack = kStepInputs;

/// Gives a block enough outputs to keep its warps busy, as far as their weights fit in `bytes`.
Batch::Member member_for(const MatMulArgs& matmul, int warps, int bytes) {
  const QuantFormat& format = matmul.matrix.format;
  const int row_bytes = format.bits > 0 ? format.pitch : matmul.matrix.rows.stride * 2;
  const unsigned tiles = std::max(1, warps / ceil_div(matmul.in.stride, kStepInputs));
  Batch::Member member{matmul, kBlockSide * static_cast<int>(std::bit_floor(tiles)), 0, row_bytes};
  while (member.outputs > kFewestOutputs && member.outputs * member.row_bytes > bytes)
    member.outputs /= 2;
  while (kBlockSide << member.tile_shift < member.outputs) ++member.tile_shift;
  return member;
}

/// The bytes of weights that a block may hold.
int shared_limit(int architecture) { return most_shared(architecture) - kSlack; }

}  // namespace

bool can_multiply_by_output(const MatMulArgs& matmul, int architecture) {
  return kFewestOutputs * member_for(matmul, 1, 0).row_bytes <= shared_limit(architecture);
}

void quantised_gemv_by_output(const LaunchTarget& target, int rows,
                              std::span<const MatMulArgs> matmuls) {
  const int row_tiles = row_tiles_for(target.architecture, rows);
  const int most = shared_limit(target.architecture);
  int outputs = 0;
  for (const MatMulArgs& matmul : matmuls) outputs += matmul.out.width;
  // Blocks get more warps if few of them share an SM, or if rows are short, to save blocks.
  const bool few = matmuls.front().in.stride <= 4 * kStepInputs ||
                   outputs <= 3 * target.sm_count * kBlockSide ||
                   kBlockSide * member_for(matmuls.front(), 1, most).row_bytes > most / 2;
  const int warps = few ? kMostWarps : kMostWarps / 2;

  // The largest matmul sets the block size. The others have few blocks, which start first.
  Batch batch{.rows = rows, .architecture = target.architecture};
  const Batch::Member leader = member_for(matmuls.front(), warps, most);
  int bytes = leader.outputs * leader.row_bytes;
  for (std::size_t n = 0; n < matmuls.size(); ++n) {
    const Batch::Member& member = batch.members[n] =
        member_for(matmuls[matmuls.size() - 1 - n], warps, leader.outputs * leader.row_bytes);
    bytes = std::max(bytes, member.outputs * member.row_bytes);
    batch.first_block[n + 1] =
        batch.first_block[n] + ceil_div(member.matmul.out.width, member.outputs);
  }
  const int blocks = batch.first_block[matmuls.size()];
  const int resident = std::min(blocks, std::max(1, 2 * most / bytes) * target.sm_count);
  batch.window = round_up(kEarlyBytes / resident, 1024);
  batch.release_early = std::int64_t{blocks} * bytes >= kLargeBytes;
  launch(target.queue, kernel_for(row_tiles),
         {.grid = dim3(blocks, ceil_div(rows, row_tiles * kTileRows)),
          .threads = dim3(warps * kWarp),
          .shared = std::max<int>(bytes + kSlack, warps * row_tiles * kTileRows * sizeof(SumLine))},
         batch);
}

}  // namespace godwit::cuda
