#include <algorithm>
#include <climits>

#include <cuda_pipeline.h>

#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/split_k.cuh"

// The GEMM for sm_80 and later, for batches that are bound by reading the weights and for small
// matrices. One launch takes several matmuls. A block owns 64 outputs of up to 64 rows and a part
// of K, which it streams through shared memory with cp.async. The weights are the MMA's M operand.
// Its two teams of four warps take turns along K, since one warp for each scheduler would mostly
// wait.

namespace godwit::cuda {
namespace {

constexpr int kTeam = 4 * kWarp;
constexpr int kTeams = 2;
constexpr int kOutputs = HalfTile::kBlocks * kBlockSide;
constexpr int kDepth = HalfTile::kBlocks * kBlockSide;  // The inputs of one stage.
constexpr int kPiece = HalfTile::kPiece;

struct Group {
  static constexpr int kMost = GemmWork::kMostMatMuls;

  struct Member {
    MatMulArgs matmul;
    int splits;
    int first_split;  ///< As SplitK::first.
  };

  int first_block[kMost];
  int rows, row_tiles;
  Workspace workspace;
  Member members[kMost];
  PrefetchList next;
};

template <int kRows>
struct Stage {
  HalfTile weights[HalfTile::kBlocks];
  HalfTile rows[kRows / kBlockSide];
};

template <int kRows>
union Memory {
  static constexpr int kStages = kRows > 32 ? 3 : 4;  // At most 96 KB.

  Stage<kRows> stages[kTeams][kStages];
  SumLine<kOutputs> sums[kTeams * kRows];
};

/// Each thread of a team copies one piece of every tile of a stage.
template <int kRows, bool kByInput>
class Loader {
 public:
  __device__ Loader(const MatMulArgs& matmul, const OutputTile& tile)
      : inputs_(matmul.in.stride), stride_(matmul.matrix.rows.stride), rows_(tile.rows - line_) {
    // Outputs past the matrix's repeat its last ones, and are never written.
    const Rows& matrix = matmul.matrix.rows;
    for (int n = 0; n < HalfTile::kBlocks; ++n) {
      const int line = n * kBlockSide + line_;
      weights_[n] =
          kByInput
              ? at<__half>(matrix, line, min(tile.first_column + piece_, stride_ - kPiece))
              : at<__half>(matrix, min(tile.first_column + line, matmul.out.width - 1), piece_);
    }
    in_ = at<__half>(matmul.in, tile.first_row + line_, piece_);
  }

  /// K is a multiple of half a stage. Inputs past it are zeros.
  __device__ void load_weights(Stage<kRows>& stage, int input) const {
#pragma unroll
    for (int n = 0; n < HalfTile::kBlocks; ++n) {
      const bool present = input + (kByInput ? n * kBlockSide : piece_) < inputs_;
      const int offset = present ? input : input - kDepth / 2;
      stream_async(stage.weights[n].at(line_, piece_),
                   weights_[n] + (kByInput ? std::int64_t{offset} * stride_ : offset),
                   present ? 16 : 0);
    }
  }

  /// Rows past the tile's keep whatever was there, since no output that is written depends on them.
  __device__ void load_rows(Stage<kRows>& stage, int input) const {
    const bool present = input + piece_ < inputs_;
    const __half* from = in_ + (present ? input : input - kDepth / 2);
#pragma unroll
    for (int line = 0; line < kRows; line += kBlockSide) {
      if (line < rows_)
        copy_async(stage.rows[line / kBlockSide].at(line_, piece_), from + line * inputs_,
                   present ? 16 : 0);
    }
  }

 private:
  int line_ = threadIdx.x % kTeam / (kDepth / kPiece);
  int piece_ = threadIdx.x % (kDepth / kPiece) * kPiece;
  int inputs_, stride_, rows_;
  const __half* weights_[HalfTile::kBlocks];
  const __half* in_;
};

/// A warp's share of a tile: kHigh fragments of outputs by kWide fragments of rows.
template <int kRows>
class Sums {
 public:
  template <bool kByInput>
  __device__ void add(Stage<kRows>& stage) {
    // All loads are issued first, so that none waits for an MMA.
    HalfBlock weights[HalfTile::kBlocks][kHigh], rows[HalfTile::kBlocks][kWide];
#pragma unroll
    for (int k = 0; k < HalfTile::kBlocks; ++k) {
      for (int m = 0; m < kHigh; ++m) {
        weights[k][m] = kByInput ? stage.weights[k].transposed_block(output_ + m)
                                 : stage.weights[output_ + m].block(k);
      }
      for (int n = 0; n < kWide; ++n) rows[k][n] = stage.rows[row_ + n].block(k);
    }
#pragma unroll
    for (int k = 0; k < HalfTile::kBlocks; ++k) {
#pragma unroll
      for (int i = 0; i < kHigh * kWide; ++i)
        multiply_add(blocks_[i], weights[k][i / kWide], rows[k][i % kWide]);
    }
  }

  /// Adds up the parts of a row, which are in the same thread.
  template <int kParts>
  __device__ void store(SumLine<kOutputs>* lines) {
#pragma unroll
    for (int n = 0; n < kHigh * kWide; ++n) {
#pragma unroll
      for (int i = 0; i < 8; i += kParts) {
        lines[((row_ + n % kWide) * kBlockSide + FloatBlock::column(i)) / kParts]
             [(output_ + n / kWide) * kBlockSide + FloatBlock::row(i)] =
                 kParts == 1 ? blocks_[n][i] : blocks_[n][i] + blocks_[n][i + 1];
      }
    }
  }

 private:
  static constexpr int kHigh = kRows > 32 ? 2 : 1;
  static constexpr int kWide = kRows / kBlockSide / kHigh;

  int output_ = threadIdx.x % kTeam / kWarp / kHigh * kHigh;
  int row_ = threadIdx.x % kTeam / kWarp % kHigh * kWide;
  FloatBlock blocks_[kHigh * kWide] = {};
};

template <int kRows, bool kByInput, int kParts = 1>
__global__ void __launch_bounds__(kTeams* kTeam, 2)
    gemm_kernel(const __grid_constant__ Group group) {
  constexpr int kStages = Memory<kRows>::kStages;
  if (kArchitecture < 80) return __trap();
  auto& memory = dynamic_shared<Memory<kRows>, sizeof(Memory<kRows>)>();
  const int team = threadIdx.x / kTeam;
  auto& stages = memory.stages[team];

  pdl_launch_dependents();
  int index = 0;
#pragma unroll
  for (int n = 1; n < Group::kMost; ++n)
    index += static_cast<int>(blockIdx.x) >= group.first_block[n];
  const auto& [matmul, splits, first_split] = group.members[index];
  const int block = blockIdx.x - group.first_block[index];
  const SplitK split{splits, block % splits, first_split + block / splits * splits};
  const int first_row = block / splits % group.row_tiles * kRows;
  const OutputTile tile{first_row, min(kRows, group.rows - first_row),
                        block / splits / group.row_tiles * kOutputs};
  const int all_steps = (matmul.in.stride + kDepth - 1) / kDepth;
  const int first_step = all_steps * split.own / splits;
  const int steps = all_steps * (split.own + 1) / splits - first_step;
  const auto is_own = [&](int turn) { return turn * kTeams + team < steps; };
  const auto input_of = [&](int turn) { return (first_step + turn * kTeams + team) * kDepth; };

  const Loader<kRows, kByInput> loader(matmul, tile);
#pragma unroll 1
  for (int turn = 0; turn < kStages - 1 && is_own(turn); ++turn)
    loader.load_weights(stages[turn], input_of(turn));
  pdl_wait();
#pragma unroll 1
  for (int turn = 0; turn < kStages - 1; ++turn) {
    if (is_own(turn)) loader.load_rows(stages[turn], input_of(turn));
    __pipeline_commit();
  }

  Sums<kRows> sums;
#pragma unroll 1
  for (int turn = 0; turn * kTeams < steps; ++turn) {
    __pipeline_wait_prior(kStages - 2);
    __syncthreads();
    if (const unsigned later = turn + kStages - 1; is_own(later)) {
      loader.load_weights(stages[later % kStages], input_of(later));
      loader.load_rows(stages[later % kStages], input_of(later));
    }
    __pipeline_commit();
    if (is_own(turn)) sums.template add<kByInput>(stages[static_cast<unsigned>(turn) % kStages]);
  }
  prefetch_lines(group.next);
  __syncthreads();
  sums.template store<kParts>(memory.sums + team * kRows);
  finish_tile<kTeams * kTeam, kTeams, kRows, kOutputs>(
      matmul, {tile.first_row / kParts, tile.rows / kParts, tile.first_column}, memory.sums, split,
      group.workspace);
}

template <int kRows>
void launch_gemm(Queue queue, const GemmWork& work) {
  Group group{.rows = work.rows,
              .row_tiles = ceil_div(work.rows, kRows),
              .workspace = work.workspace,
              .next = work.next};
  const auto tiles_of = [&](const MatMulArgs& matmul) {
    return ceil_div(matmul.out.width, kOutputs) * group.row_tiles;
  };
  const auto steps_of = [](const MatMulArgs& matmul) { return ceil_div(matmul.in.stride, kDepth); };
  // K is split until the SMs are full, but adding up the splits costs as much as several steps.
  std::int64_t all_steps = 0;
  for (const MatMulArgs& matmul : work.matmuls)
    all_steps += std::int64_t{tiles_of(matmul)} * steps_of(matmul);
  const int blocks = std::min(work.sm_count, kMostSplitBlocks);
  const auto least_steps =
      static_cast<int>(std::max<std::int64_t>(ceil_div(all_steps, std::int64_t{blocks}), 8));

  int count = 0;
  int all_blocks = 0;
  int split_blocks = 0;
  std::ranges::fill(group.first_block, INT_MAX);
  for (const MatMulArgs& matmul : work.matmuls) {
    const int splits = std::clamp(steps_of(matmul) / least_steps, 1, kMostGlobalSplits);
    group.members[count] = {matmul, splits, split_blocks};
    group.first_block[count] = all_blocks;
    all_blocks += tiles_of(matmul) * splits;
    if (splits > 1) split_blocks += tiles_of(matmul) * splits;
    ++count;
  }
  const auto dense =
      work.matmuls.front().in.parts == 1 ? gemm_kernel<kRows, false> : gemm_kernel<kRows, false, 2>;
  launch(queue, work.by_input ? gemm_kernel<kRows, true> : dense,
         {.grid = dim3(all_blocks), .threads = kTeams * kTeam, .shared = sizeof(Memory<kRows>)},
         group);
}

}  // namespace

void gemm(Queue queue, const GemmWork& work) {
  int tiles = 0;
  std::int64_t weights = 0;
  for (const MatMulArgs& matmul : work.matmuls) {
    tiles += ceil_div(matmul.out.width, kOutputs);
    weights += std::int64_t{matmul.in.width} * matmul.out.width;
  }
  // Tiles of fewer rows read the weights more often. For small matrices they are quicker all the
  // same, while every block has its own SM.
  const auto suits = [&](int rows) {
    return work.rows <= rows ||
           (weights < 3 << 20 && tiles * ceil_div(work.rows, rows) <= work.sm_count);
  };
  (suits(16) ? launch_gemm<16> : suits(32) ? launch_gemm<32> : launch_gemm<64>)(queue, work);
}

}  // namespace godwit::cuda
