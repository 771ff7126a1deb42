#include <algorithm>
#include <climits>

#include "backend/cuda/kernels/quantised.hpp"
#include "backend/cuda/kernels/split_k.cuh"
#include "backend/cuda/kernels/tiles.cuh"
#include "backend/cuda/kernels/tune.hpp"

// The GEMM with quantised matrices, for any GPU. One launch takes several matmuls. A block streams
// stages of eight tiles through shared memory, and each warp multiplies one step of two of them.
// The tiles are one to four deep along K, so that with few rows there are many narrow blocks, which
// need no split-K.

namespace godwit::cuda {
namespace {

constexpr int kWarps = kPanelTiles;
constexpr int kThreads = kWarps * kWarp;
constexpr int kWarpTiles = 2;
constexpr int kPiece = HalfTile::kPiece;
constexpr int kRowsOfMma = 8;
constexpr int kHalfTileBytes = kTileSteps * sizeof(HalfTile);

__host__ __device__ constexpr int most_shared(int architecture) {
  return (architecture < 80 ? 63 : 98) << 10;
}

struct Group {
  static constexpr int kMost = GemmWork::kMostMatMuls;

  struct Member {
    MatMulArgs matmul;
    int depth_shift;  ///< log2 of a stage's tiles along K.
    int stages;
    int splits;
    int first_split;  ///< As SplitK::first.
  };

  int first_block[kMost];
  int rows, row_tiles;
  Workspace workspace;
  Member members[kMost];
};

__host__ __device__ inline int tile_bytes_of(const TileFormat& format) {
  return format.bits == 0 ? kHalfTileBytes : format.tile_bytes();
}

/// A stage has the rows, as lines of one step each with HalfTile's swizzle, and then the tiles.
__host__ __device__ constexpr int row_bytes_of(int rows, int depth_shift) {
  return rows * kTileInputs * static_cast<int>(sizeof(__half)) << depth_shift;
}

/// kBasic keeps to the instructions of sm_75.
template <bool kBasic>
__device__ void copy_piece(std::byte* to, const void* from, bool present, bool once) {
  if constexpr (kBasic) {
    *reinterpret_cast<uint4*>(to) = present ? *static_cast<const uint4*>(from) : uint4{};
  } else {
    once ? stream_async(to, from, present ? 16 : 0) : copy_async(to, from, present ? 16 : 0);
  }
}

template <int kRows, bool kBasic>
class Loader {
 public:
  __device__ Loader(const Group::Member& member, const OutputTile& tile, bool once)
      : matmul_(member.matmul), shift_(member.depth_shift), tile_(tile), once_(once) {}

  /// Each warp copies one tile, or as much of a panel. A tile past K is left out.
  __device__ void load_weights(std::byte* to, int stage) const {
    const Matrix& matrix = matmul_.matrix;
    const int warp = threadIdx.x / kWarp;
    const int along = (stage << shift_) + (warp >> (3 - shift_));
    const int across = tile_.first_column / kTileOutputs + (warp & ((kWarps >> shift_) - 1));
    if (along >= tiles_along(matrix)) return;
    if (matrix.format.bits == 0) return load_halves(to + warp * kHalfTileBytes, across, along);
    const int bytes = matrix.format.tile_bytes();
    const std::byte* from = tile_at(matrix, across, along) + lane_index() * 16;
    to += warp * bytes + lane_index() * 16;
#pragma unroll
    for (int byte = 0; byte < kMostTileBytes; byte += kWarp * 16) {
      if (byte < bytes - lane_index() * 16) copy_piece<kBasic>(to + byte, from + byte, true, once_);
    }
  }

  /// Rows past the tile's keep whatever was there, since no output that is written depends on them.
  __device__ void load_rows(std::byte* to, int stage) const {
    const int pieces = kTileInputs / kPiece << shift_;
    const int piece = threadIdx.x & (pieces - 1);
    const int input = (stage << shift_) * kTileInputs + piece * kPiece;
    const bool present = input < matmul_.in.stride;
    const __half* from = at<__half>(matmul_.in, tile_.first_row, present ? input : 0);
    const int stride = kThreads / (kTileInputs / kPiece) >> shift_;
#pragma unroll 4
    for (int row = threadIdx.x / (kTileInputs / kPiece) >> shift_; row < tile_.rows; row += stride) {
      copy_piece<kBasic>(to + ((piece / 8 * kRows + row) * 8 + (piece ^ row) % 8U) * 16,
                         from + row * matmul_.in.stride, present, false);
    }
  }

 private:
  /// Outputs past the matrix's repeat its last ones, and are never written.
  __device__ void load_halves(std::byte* to, int across, int along) const {
    auto* steps = reinterpret_cast<HalfTile*>(to);
    const int column = lane_index() % 16 * kPiece;
    const bool present = along * kTileInputs + column < matmul_.in.stride;
#pragma unroll 4
    for (int line = lane_index() / 16; line < kTileOutputs; line += 2) {
      const int output = min(across * kTileOutputs + line, matmul_.out.width - 1);
      copy_piece<kBasic>(
          reinterpret_cast<std::byte*>(steps[column / kStepInputs].at(line, column % kStepInputs)),
          at<__half>(matmul_.matrix.rows, output, present ? along * kTileInputs + column : 0),
          present, once_);
    }
  }

  const MatMulArgs& matmul_;
  int shift_;
  OutputTile tile_;
  bool once_;
};

/// In an fp16 matrix, a tile is a HalfTile for each step.
__device__ StepWeights read_step(const TileFormat& format, const std::byte* start, int tile,
                                 int step) {
  if (format.bits > 0) return read_quantised_step(format, start, tile, step);
  return StepWeights::of_halves(start + (tile * kTileSteps + step) * sizeof(HalfTile));
}

template <int kRows, bool kBasic>
class Sums {
 public:
  /// `rows` are the lines of the warp's step.
  __device__ void add(const StepWeights (&weights)[kWarpTiles], const std::byte* rows) {
    const unsigned lane = lane_index();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::byte* own = rows + (lane % 8 * 8 + ((half * 4 + lane / 8) ^ lane % 8)) * 16;
#pragma unroll
      for (int n = 0; n < kRows / kRowsOfMma; ++n) {
        const HalfBlock right =
            load_block(reinterpret_cast<const __half*>(own) + n * kRowsOfMma * kStepInputs);
        for (int m = 0; m < kWarpTiles; ++m)
          multiply(quads_[m][n], weights[m].blocks[2 * half], {right.x, right.y});
        for (int m = 0; m < kWarpTiles; ++m)
          multiply(quads_[m][n], weights[m].blocks[2 * half + 1], {right.z, right.w});
      }
    }
  }

  __device__ void store(const TileFormat& format, SumLine<kPanelOutputs>* lines,
                        int first_column) const {
#pragma unroll
    for (int n = 0; n < kWarpTiles * kRows / kRowsOfMma; ++n) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        lines[n / kWarpTiles * kRowsOfMma + FloatBlock::column(i)]
             [first_column + n % kWarpTiles * kTileOutputs + own_output(format, i / 2)] =
                 quads_[n % kWarpTiles][n / kWarpTiles][i];
      }
    }
  }

 private:
  __device__ static void multiply(Quad& sums, const HalfBlock& left, uint2 right) {
    if constexpr (kBasic) {
      multiply_add_shallow(sums, {left.x, left.y}, right.x);
      multiply_add_shallow(sums, {left.z, left.w}, right.y);
    } else {
      multiply_add(sums, left, right);
    }
  }

  Quad quads_[kWarpTiles][kRows / kRowsOfMma] = {};
};

template <int kRows, bool kBasic>
__global__ void __launch_bounds__(kThreads, 2)
    quantised_gemm_kernel(const __grid_constant__ Group group) {
  if (kArchitecture < 80 && !kBasic) return __trap();
  std::byte* const memory = &dynamic_shared<std::byte, most_shared(kArchitecture)>();

  pdl_launch_dependents();
  int index = 0;
#pragma unroll
  for (int n = 1; n < Group::kMost; ++n)
    index += static_cast<int>(blockIdx.x) >= group.first_block[n];
  const Group::Member& member = group.members[index];
  const auto& [matmul, shift, stages, splits, first_split] = member;
  const TileFormat format = matmul.matrix.format;
  const int outputs = kPanelOutputs >> shift;
  const int block = blockIdx.x - group.first_block[index];
  const SplitK split{splits, block % splits, first_split + block / splits * splits};
  const int first_row = block / splits % group.row_tiles * kRows;
  const OutputTile tile{first_row, min(kRows, group.rows - first_row),
                        block / splits / group.row_tiles * outputs, outputs};
  const int all_stages = ((tiles_along(matmul.matrix) - 1) >> shift) + 1;
  const int first = all_stages * split.own / splits;
  const int end = all_stages * (split.own + 1) / splits;
  const int row_bytes = row_bytes_of(kRows, shift);
  const int stage_bytes = row_bytes + kPanelTiles * tile_bytes_of(format);

  const Loader<kRows, kBasic> loader(member, tile, group.row_tiles == 1);
  const int ahead = min(stages - 1, end - first);
#pragma unroll 1
  for (int n = 0; n < ahead; ++n) loader.load_weights(memory + n * stage_bytes + row_bytes, first + n);
  pdl_wait();
#pragma unroll 1
  for (int n = 0; n < stages - 1; ++n) {
    if (n < ahead) loader.load_rows(memory + n * stage_bytes, first + n);
    commit_copies();
  }

  // The warps of one step of a stage take neighbouring pairs of tiles.
  const int warp = threadIdx.x / kWarp;
  const int step = warp % kTileSteps;
  const int pair = warp / kTileSteps * kWarpTiles;
  const int own_input = ((pair >> (3 - shift)) * kTileSteps + step) * kStepInputs;
  Sums<kRows, kBasic> sums;
  std::byte* reading = memory;
  std::byte* writing = memory + (stages - 1) * stage_bytes;
#pragma unroll 1
  for (int stage = first; stage < end; ++stage) {
    wait_for_copies(stages - 2);
    __syncthreads();
    if (const int later = stage + stages - 1; later < end) {
      loader.load_weights(writing + row_bytes, later);
      loader.load_rows(writing, later);
    }
    commit_copies();
    if ((stage << shift) * kTileInputs + own_input < matmul.in.stride) {
      sums.add({read_step(format, reading + row_bytes, pair, step),
                read_step(format, reading + row_bytes, pair + 1, step)},
               reading + own_input * kRows * sizeof(__half));
    }
    writing = reading;
    reading = reading == memory + (stages - 1) * stage_bytes ? memory : reading + stage_bytes;
  }

  __syncthreads();
  auto* lines = reinterpret_cast<SumLine<kPanelOutputs>*>(memory);
  sums.store(format, lines + step * kRows, pair * kTileOutputs);
  if (shift > 0) {
    __syncthreads();
    for (int i = threadIdx.x; i < kTileSteps * kRows * outputs; i += kThreads) {
      float* own = lines[i >> (7 - shift)] + (i & (outputs - 1));
      for (int column = outputs; column < kPanelOutputs; column += outputs) *own += own[column];
    }
  }
  finish_tile<kThreads, kTileSteps, kRows, kPanelOutputs>(matmul, tile, lines, split,
                                                          group.workspace);
}

template <int kRows, bool kBasic>
void launch_gemm(Queue queue, int architecture, const GemmWork& work) {
  Group group{
      .rows = work.rows, .row_tiles = ceil_div(work.rows, kRows), .workspace = work.workspace};
  const auto bytes_of = [&](const MatMulArgs& matmul) {
    return std::int64_t{tiles_along(matmul.matrix)} * tile_bytes_of(matmul.matrix.format) *
           ceil_div(matmul.out.width, kTileOutputs) * group.row_tiles;
  };
  std::int64_t all_bytes = 0;
  for (const MatMulArgs& matmul : work.matmuls) all_bytes += bytes_of(matmul);
  const int blocks = std::min(work.sm_count * tune("QB", 16) / 8, kMostSplitBlocks);

  int count = 0;
  int all_blocks = 0;
  int split_blocks = 0;
  int shared = kTileSteps * kRows * sizeof(SumLine<kPanelOutputs>);
  std::ranges::fill(group.first_block, INT_MAX);
  for (const MatMulArgs& matmul : work.matmuls) {
    // Each matmul gets its share of the blocks, first by narrowing them and then by splitting K.
    const Matrix& matrix = matmul.matrix;
    const auto share = static_cast<int>(blocks * bytes_of(matmul) / all_bytes);
    const auto tiles_with = [&](int shift) {
      return ceil_div(matmul.out.width, kPanelOutputs >> shift) * group.row_tiles;
    };
    const auto stage_bytes = [&](int shift) {
      return row_bytes_of(kRows, shift) + kPanelTiles * tile_bytes_of(matrix.format);
    };
    int shift = 0;
    while (!matrix.format.panels && shift < 2 && (2 << shift) * kRows <= tune("QN", 64) &&
           tiles_with(shift + 1) <= std::max(share, 4) && 1 << shift < tiles_along(matrix) &&
           2 * stage_bytes(shift + 1) <= most_shared(architecture))
      ++shift;
    const int steps = ceil_div(tiles_along(matrix), 1 << shift);
    const int splits = std::clamp(std::min(share / tiles_with(shift), steps / tune("QS", 8)), 1, kMostGlobalSplits);
    const int room = std::min(most_shared(architecture), tune("QM", 98) << 10);
    const int stages = std::clamp(std::min(room / stage_bytes(shift), ceil_div(steps, splits) + 1), 2,
                                  kBasic ? 2 : std::min(kMostPendingCopies + 2, tune("QT", 6)));
    shared = std::max(shared, stages * stage_bytes(shift));
    group.members[count] = {matmul, shift, stages, splits, split_blocks};
    group.first_block[count++] = all_blocks;
    all_blocks += tiles_with(shift) * splits;
    if (splits > 1) split_blocks += tiles_with(shift) * splits;
  }
  launch(queue, quantised_gemm_kernel<kRows, kBasic>,
         {.grid = dim3(all_blocks), .threads = kThreads, .shared = shared}, group);
}

}  // namespace

void quantised_gemm(Queue queue, int architecture, const GemmWork& work) {
  const int rows = std::min(work.rows, tune("QR", 64));
  const auto start = architecture < 80 ? launch_gemm<32, true>
                     : rows <= 8       ? launch_gemm<8, false>
                     : rows <= 16      ? launch_gemm<16, false>
                     : rows <= 32      ? launch_gemm<32, false>
                                       : launch_gemm<64, false>;
  start(queue, architecture, work);
}

}  // namespace godwit::cuda
