#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/packed_tiles.cuh"

// MatMuls of few rows with packed matrices that have a row per output. A block copies the whole
// rows of its outputs to shared memory. The warps that share a tile of 16 outputs take steps of the
// inputs in turn.
//
// Blocks are small and start loading before their inputs exist. So shared memory works as one queue
// across kernels: whatever a block leaves is filled with the weights that are needed next.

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
  static constexpr int kMost = kMostPackedProducts;

  struct Member {
    ProductArgs product;
    int outputs;     ///< Of a block: a power of two.
    int tile_shift;  ///< The logarithm of their tiles.
    int row_bytes;

    __device__ const std::byte* weights(int block) const {
      return static_cast<const std::byte*>(product.matrix.rows.data) +
             std::int64_t{block} * outputs * row_bytes;
    }
    __device__ int lines(int block) const {
      return min(outputs, product.out.width - block * outputs);
    }
  };

  int rows, architecture;
  int window;  ///< The bytes that a block has on their way while earlier kernels still run.
  int first_block[kMost + 1];
  bool release_early;
  Member members[kMost];

  /// Makes `block` count within its member.
  __device__ const Member& find(int& block) const {
    int index = 0;
    while (block >= first_block[index + 1]) ++index;
    block -= first_block[index];
    return members[index];
  }
};

/// Eight rows of a matrix in shared memory, or four twice over.
struct Lines {
  const std::byte* first;
  int pitch, count;

  __device__ const std::byte* at(int line) const { return first + (line & (count - 1)) * pitch; }
  __device__ const std::byte* own() const { return at(threadIdx.x % kWarp / kParts); }
};

// A step gives lane 4g + c run c of each of its strips of line g. Past the row's end, the scales
// are zeros.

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
        codes(load_quarters(shared_address(lines.at(threadIdx.x % 8)) +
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

/// A warp's share of the sums. `lines` has the upper half of a tile, and if `whole`, the lower.
template <class Step, int kRowTiles>
__device__ void multiply_steps(Quad (&sums)[kRowTiles], const ProductArgs& product,
                               const Lines& lines, bool whole, int first_row, int rows, int step,
                               int stride) {
  const Matrix matrix = product.matrix;
  const Lines lower_lines{lines.first + (whole ? kHalfTile * lines.pitch : 0), lines.pitch,
                          lines.count};
  const int line = threadIdx.x % kWarp / kParts;
  const int part = threadIdx.x % kParts;

  // Rows past the last repeat it. Their sums are not written.
  const uint4* in[kRowTiles];
  for (int tile = 0; tile < kRowTiles; ++tile) {
    const int row = first_row + min(tile * kTileRows + line, rows - 1);
    in[tile] =
        reinterpret_cast<const uint4*>(at<__half>(product.in, row, step * kStepInputs)) + part;
  }
  int left = product.in.stride - step * kStepInputs;
  uint4 x[kStepStrips][kRowTiles] = {};
  const auto load_rows = [&](int strip) {
#pragma unroll
    for (int tile = 0; tile < kRowTiles; ++tile) {
      if (left > strip * kStrip) x[strip][tile] = in[tile][strip * kParts];
    }
  };
#pragma unroll
  for (int strip = 0; strip < kStepStrips; ++strip) load_rows(strip);

  // A branch would keep the quick formats' instructions from overlapping.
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
      // A sum does not care in which order its inputs come, as long as both sides agree.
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
    __shared__ hopper::Barrier full, started;
    if (threadIdx.x == 0) {
      full.init(1);
      started.init(1);
      hopper::Barrier::publish();
    }
    __syncthreads();
    // A flood of loads would hold up those of the kernels that this one waits for.
    for (int done = 0, parity = 0; threadIdx.x == kWarp && done < bytes; parity ^= 1) {
      const int part = started.has_ended(0) ? bytes - done : min(bytes - done, batch.window);
      full.arrive_and_promise(part);
      load_bytes(to + done, from + done, part, full);
      full.wait(parity);
      done += part;
    }
    __syncwarp();
    await_previous();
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
  await_previous();
  __syncthreads();
}

using SumLine = float[kBlockSide + 4];

/// blockIdx.y counts passes over the rows.
template <int kRowTiles>
__global__ void __launch_bounds__(kMostWarps* kWarp, kRowTiles == 1 ? 4 : 2)
    by_output_kernel(const __grid_constant__ Batch batch) {
  constexpr int kRows = kRowTiles * kTileRows;

  if (batch.release_early) release_next();
  int block = blockIdx.x;
  const Batch::Member& member = batch.find(block);
  const ProductArgs& product = member.product;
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
  release_next();

  Quad sums[kRowTiles] = {};
  const auto multiply = [&]<class Step>(std::type_identity<Step>) {
    multiply_steps<Step>(sums, product, lines, whole, first_row, rows, warp >> tile_shift, splits);
  };
  const PackedFormat& format = product.matrix.format;
  if (format.bits == 0) {
    multiply(std::type_identity<HalfStep>{});
  } else if (!is_simple(format)) {
    multiply(std::type_identity<AnyStep>{});
  } else if (format.bits == 8) {
    multiply(std::type_identity<ByteStep>{});
  } else {
    multiply(std::type_identity<NibbleStep>{});
  }

  // The warps' sums take the place of the weights.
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
    send_output(product, first_row + row, output, sum);
  }
}

using Kernel = void (*)(Batch);

int row_tiles_for(int architecture, int rows) {
  if (architecture < 80) return kPortableTiles;
  return rows <= kTileRows ? 1 : rows <= kPortableTiles * kTileRows ? kPortableTiles : 4;
}

Kernel kernel_for(int row_tiles) {
  if (row_tiles == 1) return by_output_kernel<1>;
  return row_tiles == kPortableTiles ? by_output_kernel<kPortableTiles> : by_output_kernel<4>;
}

/// What all blocks together have on its way while earlier kernels still run.
constexpr int kEarlyBytes = 5 << 19;
/// Behind a smaller launch, a long line of waiting kernels costs more than their loads gain.
constexpr int kLargeBytes = 8 << 20;
/// A step may read so far past the last row.
constexpr int kSlack = kStepInputs;

/// With enough outputs to keep the warps busy, as far as they fit in `bytes`.
Batch::Member member_for(const ProductArgs& product, int warps, int bytes) {
  const PackedFormat& format = product.matrix.format;
  const int row_bytes = format.bits > 0 ? format.pitch : product.matrix.rows.stride * 2;
  const unsigned tiles = std::max(1, warps / ceil_div(product.in.stride, kStepInputs));
  Batch::Member member{product, kBlockSide * static_cast<int>(std::bit_floor(tiles)), 0, row_bytes};
  while (member.outputs > kFewestOutputs && member.outputs * member.row_bytes > bytes)
    member.outputs /= 2;
  while (kBlockSide << member.tile_shift < member.outputs) ++member.tile_shift;
  return member;
}

/// The bytes of weights that a block may hold.
int shared_limit(int architecture) { return most_shared(architecture) - kSlack; }

}  // namespace

bool can_multiply_by_output(const ProductArgs& product, int architecture) {
  return kFewestOutputs * member_for(product, 1, 0).row_bytes <= shared_limit(architecture);
}

void packed_products_by_output(const PackedTarget& target, int rows,
                               std::span<const ProductArgs> products) {
  const int row_tiles = row_tiles_for(target.architecture, rows);
  const int most = shared_limit(target.architecture);
  int outputs = 0;
  for (const ProductArgs& product : products) outputs += product.out.width;
  // Where few blocks share a multiprocessor, each needs more warps. Short rows save blocks by them.
  const bool few = products.front().in.stride <= 4 * kStepInputs ||
                   outputs <= 3 * target.processors * kBlockSide ||
                   kBlockSide * member_for(products.front(), 1, most).row_bytes > most / 2;
  const int warps = few ? kMostWarps : kMostWarps / 2;

  // The first product sets the size of the blocks. The others have few, which start first.
  Batch batch{.rows = rows, .architecture = target.architecture};
  const Batch::Member leader = member_for(products.front(), warps, most);
  int bytes = leader.outputs * leader.row_bytes;
  for (std::size_t n = 0; n < products.size(); ++n) {
    const Batch::Member& member = batch.members[n] =
        member_for(products[products.size() - 1 - n], warps, leader.outputs * leader.row_bytes);
    bytes = std::max(bytes, member.outputs * member.row_bytes);
    batch.first_block[n + 1] =
        batch.first_block[n] + ceil_div(member.product.out.width, member.outputs);
  }
  const int blocks = batch.first_block[products.size()];
  const int resident = std::min(blocks, std::max(1, 2 * most / bytes) * target.processors);
  batch.window = round_up(kEarlyBytes / resident, 1024);
  batch.release_early = std::int64_t{blocks} * bytes >= kLargeBytes;
  launch(target.queue, kernel_for(row_tiles),
         {.grid = dim3(blocks, ceil_div(rows, row_tiles * kTileRows)),
          .threads = dim3(warps * kWarp),
          .shared = std::max<int>(bytes + kSlack, warps * row_tiles * kTileRows * sizeof(SumLine))},
         batch);
}

}  // namespace godwit::cuda
