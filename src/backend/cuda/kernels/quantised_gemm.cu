#include <algorithm>
#include <climits>

#include "backend/cuda/kernels/quantised.hpp"
#include "backend/cuda/kernels/split_k.cuh"
#include "backend/cuda/kernels/tiles.cuh"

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
constexpr int kMostStages = 3;
/// Of a block, and of a stage's lines of one tile's inputs.
constexpr int kMostRows = 64;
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

__host__ __device__ inline int tile_bytes_of(const auto& format) {
  return format.bits == 0 ? kHalfTileBytes : format.tile_bytes();
}

/// A stage has the rows, as lines of one step each with HalfTile's swizzle, and then the tiles.
__host__ __device__ constexpr int row_bytes_of(int rows, int depth_shift) {
  return rows * kTileInputs * static_cast<int>(sizeof(__half)) << depth_shift;
}

/// kBasic keeps to the instructions of sm_75.
template <bool kBasic>
__device__ void copy_piece(void* to, const void* from, bool present) {
  if constexpr (kBasic) {
    *static_cast<uint4*>(to) = present ? *static_cast<const uint4*>(from) : uint4{};
  } else {
    copy_async(to, from, present ? 16 : 0);
  }
}

/// Keeps ptxas from working a value out again in every turn of a loop, from slow special registers.
__device__ unsigned pinned(unsigned value) { return __shfl_sync(kAllLanes, value, lane_index()); }

/// ptxas moves no instruction across this, which only counts an event for profilers. It would
/// otherwise load operands so early that the loop spills, and reloads queue behind the copies.
__device__ void scheduling_fence() { asm volatile("pmevent 0;"); }

/// Copies one stage after another, from the first of a block's share of K.
template <int kRows, bool kBasic>
class Loader {
 public:
  __device__ Loader(const MatMulArgs& matmul, const OutputTile& tile, int shift, int first_stage)
      : inputs_(matmul.in.stride), shift_(shift) {
    const Matrix& matrix = matmul.matrix;
    const int warp = threadIdx.x / kWarp;
    const int along = (first_stage << shift) + (warp >> (3 - shift));
    const int across = tile.first_column / kTileOutputs + (warp & ((kWarps >> shift) - 1));
    weight_input_ = along * kTileInputs;
    own_tile_ = pinned(warp * tile_bytes_of(matrix.format) + lane_index() * 16);
    if (matrix.format.bits == 0) {
      // Outputs past the matrix's repeat its last tile, and are never written.
      const int last = (matmul.out.width - 1) / kTileOutputs;
      weights_ = reinterpret_cast<const std::byte*>(
          at<__half>(matrix.rows, min(across, last) * kTileOutputs, weight_input_));
      weight_stride_ = stage_inputs() * sizeof(__half);
    } else {
      weights_ = tile_at(matrix, across, along);
      weight_stride_ = (tile_at(matrix, across, along + 1) - weights_) << shift;
      weights_ += lane_index() * 16;
    }

    const unsigned piece = threadIdx.x & (stage_inputs() / kPiece - 1);
    const int row = threadIdx.x / (kTileInputs / kPiece) >> shift;
    rows_ = pinned(tile.rows - row);
    own_piece_ = pinned(((piece / 8 * kRows + row) * 8 + (piece ^ row) % 8) * 16);
    row_input_ = first_stage * stage_inputs() + piece * kPiece;
    in_ = at<__half>(matmul.in, tile.first_row + row);
  }

  /// Each warp copies one tile, or as much of a panel. A tile past K is left out.
  __device__ void load_weights(const auto& format, std::byte* to) {
    to += own_tile_;
    if (weight_input_ < inputs_ && format.bits == 0)
      load_halves(reinterpret_cast<HalfTile*>(to - lane_index() * 16));
    if (weight_input_ < inputs_ && format.bits > 0) {
      for_each_piece(format.tile_bytes(), lane_index(), [&](int offset) {
        // With many rows, other blocks read the same weights.
        kBasic || kRows > 32 ? copy_piece<kBasic>(to + offset, weights_ + offset, true)
                             : stream_async(to, weights_, 16, offset);
      });
    }
    weights_ += weight_stride_;
    weight_input_ += stage_inputs();
  }

  /// Rows past the tile's keep whatever was there, since no output that is written depends on them.
  __device__ void load_rows(std::byte* to) {
    const bool present = row_input_ < inputs_;
    const auto* from = reinterpret_cast<const std::byte*>(in_ + (present ? row_input_ : 0));
#pragma unroll
    for (int n = 0; n < kMostRows / kRowsAtOnce; ++n) {
      const unsigned row = n * kRowsAtOnce >> shift_;
      if (static_cast<int>(row) >= rows_) continue;
      copy_piece<kBasic>(to + (own_piece_ ^ row % 8 * 16) + row * kStepInputs * sizeof(__half),
                         from + std::uint64_t{row * 2U} * static_cast<unsigned>(inputs_), present);
    }
    row_input_ += stage_inputs();
  }

 private:
  static constexpr int kRowsAtOnce = kThreads * kPiece / kTileInputs;

  [[nodiscard]] __device__ int stage_inputs() const { return kTileInputs << shift_; }

  __device__ void load_halves(HalfTile* steps) const {
    const int column = lane_index() % 16 * kPiece;
    const bool present = weight_input_ + column < inputs_;
    const __half* from = reinterpret_cast<const __half*>(weights_) + (present ? column : 0);
#pragma unroll
    for (int n = 0; n < kTileOutputs; n += 2) {
      const int line = n + lane_index() / 16;
      copy_piece<kBasic>(steps[column / kStepInputs].at(line, column % kStepInputs),
                         from + line * inputs_, present);
    }
  }

  int inputs_, shift_;
  const std::byte* weights_;
  unsigned weight_stride_, own_tile_;
  int weight_input_;
  const __half* in_;
  int rows_, row_input_;  ///< The rows count from this thread's first.
  unsigned own_piece_;
};

/// In an fp16 matrix, a tile is a HalfTile for each step.
__device__ StepWeights read_step(const auto& format, const std::byte* start, int tile, int step) {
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
        if (kRows == kMostRows && n % 4 == 0 && n + half > 0) scheduling_fence();
        const HalfBlock right =
            load_block(reinterpret_cast<const __half*>(own) + n * kRowsOfMma * kStepInputs);
        for (int m = 0; m < kWarpTiles; ++m)
          multiply(quads_[m][n], weights[m].blocks[2 * half], {right.x, right.y});
        for (int m = 0; m < kWarpTiles; ++m)
          multiply(quads_[m][n], weights[m].blocks[2 * half + 1], {right.z, right.w});
      }
    }
  }

  __device__ void store(const auto& format, SumLine<kPanelOutputs>* lines, int first_column) const {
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
  auto* const memory = static_cast<std::byte*>(__cvta_shared_to_generic(
      pinned(shared_address(&dynamic_shared<std::byte, most_shared(kArchitecture)>()))));

  pdl_launch_dependents();
  int index = 0;
#pragma unroll
  for (int n = 1; n < Group::kMost; ++n)
    index += static_cast<int>(blockIdx.x) >= group.first_block[n];
  const Group::Member& member = group.members[index];
  const MatMulArgs& matmul = member.matmul;
  const int shift = kRows == kMostRows ? 0 : member.depth_shift;
  const int stages = member.stages, splits = member.splits;
  const TileFormat& format = matmul.matrix.format;
  const int outputs = kPanelOutputs >> shift;
  const int block = blockIdx.x - group.first_block[index];
  const SplitK split{splits, block % splits, member.first_split + block / splits * splits};
  const int first_row = block / splits % group.row_tiles * kRows;
  const OutputTile tile{first_row, min(kRows, group.rows - first_row),
                        block / splits / group.row_tiles * outputs, outputs};
  const int all_stages = ((tiles_along(matmul.matrix) - 1) >> shift) + 1;
  const int first = all_stages * split.own / splits;
  const int end = all_stages * (split.own + 1) / splits;
  const int row_bytes = row_bytes_of(kRows, shift);

  const int stage_bytes = row_bytes + kPanelTiles * tile_bytes_of(format);

  Loader<kRows, kBasic> loader(matmul, tile, shift, first);
  const int ahead = min(stages - 1, end - first);
#pragma unroll 1
  for (int n = 0; n < ahead; ++n) loader.load_weights(format, memory + n * stage_bytes + row_bytes);
  pdl_wait();
#pragma unroll 1
  for (int n = 0; n < stages - 1; ++n) {
    if (n < ahead) loader.load_rows(memory + n * stage_bytes);
    commit_copies();
  }

  // The warps of one step of a stage take neighbouring pairs of tiles.
  const int warp = threadIdx.x / kWarp;
  const int step = warp % kTileSteps;
  const int pair = warp / kTileSteps * kWarpTiles;
  const int own_input = ((pair >> (3 - shift)) * kTileSteps + step) * kStepInputs;
  Sums<kRows, kBasic> sums;
  const auto multiply = [&](const auto& fixed) GODWIT_INLINE {
    const int last = (stages - 1) * stage_bytes;
    const int own_end = (matmul.in.stride - own_input + (kTileInputs << shift) - 1) >> (7 + shift);
    int reading = 0;
    int writing = last;
#pragma unroll 1
    for (int stage = first; stage < end; ++stage) {
      stages == kMostStages ? wait_for_copies<kMostStages - 2>() : wait_for_copies<0>();
      __syncthreads();
      if (stage + stages - 1 < end) {
        loader.load_weights(fixed, memory + writing + row_bytes);
        loader.load_rows(memory + writing);
      }
      commit_copies();
      if (stage < own_end) {
        const std::byte* tiles = memory + reading + row_bytes;
        sums.add({read_step(fixed, tiles, pair, step), read_step(fixed, tiles, pair + 1, step)},
                 memory + reading + own_input * kRows * sizeof(__half));
      }
      writing = reading;
      reading = reading == last ? 0 : reading + stage_bytes;
    }
  };
  with_format(format, multiply);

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
  const int blocks = std::min(2 * work.sm_count, kMostSplitBlocks);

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
    while (!matrix.format.panels && shift < 2 && (2 << shift) * kRows <= kMostRows &&
           tiles_with(shift + 1) <= std::max(share, 4) && 1 << shift < tiles_along(matrix) &&
           2 * stage_bytes(shift + 1) <= most_shared(architecture))
      ++shift;
    const int steps = ceil_div(tiles_along(matrix), 1 << shift);
    const int splits =
        std::clamp(std::min(share / tiles_with(shift), steps / 2), 1, kMostGlobalSplits);
    const int stages = std::clamp(
        std::min(most_shared(architecture) / stage_bytes(shift), ceil_div(steps, splits) + 1), 2,
        kBasic ? 2 : kMostStages);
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
  const int rows = work.rows;
  const auto start = architecture < 80 ? launch_gemm<16, true>
                     : rows <= 16      ? launch_gemm<16, false>
                     : rows <= 32      ? launch_gemm<32, false>
                                       : launch_gemm<kMostRows, false>;
  start(queue, architecture, work);
}

}  // namespace godwit::cuda
