#include "backend/cuda/kernels/chunks.cuh"

namespace godwit::cuda {
namespace {

using Piece = Floats<kPiece>;
/// The padding avoids bank conflicts.
using Square = float[kChunk][kChunk + 8];

/// A Bᵀ, A Kᵀ, R Bᵀ and R Kᵀ, masked. solve() replaces them with T, Mᵀ, upto(R Bᵀ) T and C.
enum SquareName { kAB, kAK, kRB, kRK, kSquares };

struct ChunkMemory {
  HalfTile tiles[4];  ///< A, R, B and K
  float decays[kChunk + 1][kHead];
  Square squares[kSquares];
  float terms[3][kChunk][kHead + 8];  ///< T A, upto(R Bᵀ) T A and Mᵀ B
};

/// Turns the tokens' log-decays into P, for one key. Returns P[16].
__device__ float accumulate_decays(float (&decays)[kChunk + 1][kHead], int key) {
  float logs[kChunk + 1] = {};
#pragma unroll
  for (int t = 1; t <= kChunk; ++t) logs[t] = logs[t - 1] + decays[t][key];
#pragma unroll
  for (int t = 0; t <= kChunk; ++t) decays[t][key] = __expf(logs[t] - logs[kChunk / 2]);
  return expf(logs[kChunk]);
}

/// Each warp computes one of the four squares.
__device__ void couple_tokens(ChunkMemory& space) {
  const int square = threadIdx.x / kWarp;
  const bool reads = square >= kRB;
  FloatBlock sums{};
#pragma unroll
  for (int n = 0; n < HalfTile::kBlocks; ++n)
    multiply_add(sums, space.tiles[reads].block(n), space.tiles[2 + square % 2].block(n));
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    const int t = FloatBlock::row(i);
    const int j = FloatBlock::column(i);
    store(&space.squares[square][t][j],
          Pair{j < t + reads ? sums[i] : 0, j + 1 < t + reads ? sums[i + 1] : 0});
  }
}

/// Forward substitution in one warp: 16 lanes each solve a column of T, and 16 a column of M.
__device__ void solve(Square (&squares)[kSquares]) {
  const int column = threadIdx.x % kChunk;
  const bool keys = threadIdx.x % kWarp >= kChunk;
  float solved[kChunk];
  float read[kChunk];
#pragma unroll
  for (int t = 0; t < kChunk; ++t) {
    solved[t] = keys ? squares[kAK][t][column] : t == column;
    read[t] = keys ? squares[kRK][t][column] : 0;
#pragma unroll
    for (int i = 0; i < t; ++i) solved[t] += squares[kAB][t][i] * solved[i];
#pragma unroll
    for (int i = 0; i <= t; ++i) read[t] += squares[kRB][t][i] * solved[i];
  }
  __syncwarp();
#pragma unroll
  for (int t = 0; t < kChunk; ++t) {
    (keys ? squares[kAK][column][t] : squares[kAB][t][column]) = solved[t];
    squares[keys ? kRK : kRB][t][column] = read[t];
  }
}

/// Each warp computes 16 columns of square · tile. The square is split into an fp16 value and an
/// fp16 remainder, which keeps nearly all of its precision.
__device__ void multiply(const Square& square, HalfTile& tile, float (&out)[kChunk][kHead + 8]) {
  const int warp = threadIdx.x / kWarp;
  FloatBlock whole, rest, sums{};
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    const Pair pair = load<2>(&square[FloatBlock::row(i)][FloatBlock::column(i)]);
    const Pair rounded = widen(narrow(pair));
    for (int j = 0; j < 2; ++j) {
      whole[i + j] = pair[j];
      rest[i + j] = pair[j] - rounded[j];
    }
  }
  const HalfBlock right = tile.transposed_block(warp);
  multiply_add(sums, narrow(rest), right);
  multiply_add(sums, narrow(whole), right);
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    store(&out[FloatBlock::row(i)][warp * kBlockSide + FloatBlock::column(i)],
          Pair{sums[i], sums[i + 1]});
  }
}

template <class Types>
__device__ void prepare_chunk(const Wkv7Args& args, const ChunkScratch& scratch, int first_row,
                              int tokens, ChunkMemory& space) {
  const Place place;
  const int token = place.token;
  const int column = place.column;
  const int channel = blockIdx.x * kHead + column;
  const bool real = token < tokens;
  const int row = first_row + min(token, tokens - 1);
  PreparedToken& prepared = PreparedToken::of(scratch, row);

  Gates<kPiece> gates =
      compute_gates<Types>(args, GateWeights<kPiece>(args.vectors, channel), row, channel);
  if (real) store(prepared.factors[kValueFactor] + column, gates.value);
  if (real && column == 0) prepared.couplings.bonus = gates.bonus;
  store(&space.decays[token + 1][column], real ? gates.log_decay : Piece{});
  __syncthreads();
  if (const int key = threadIdx.x; key < kHead) {
    *at<float>(scratch.decays, first_row, blockIdx.x * kHead + key) =
        accumulate_decays(space.decays, key);
  }
  __syncthreads();

  const auto decays = [&](int t) { return load<kPiece>(&space.decays[t][column]); };
  const Piece before = decays(token), after = decays(token + 1);
  const Piece start = decays(0), end = decays(kChunk);
  Piece erase;
  for (int i = 0; i < kPiece; ++i) {
    // Zeroing B keeps a padding token from affecting the others.
    const float inverse = real ? __fdividef(1, after[i]) : 0;
    gates.removal[i] *= before[i];
    gates.receptance[i] *= after[i];
    gates.erase[i] *= inverse;
    gates.key[i] *= inverse;
    erase[i] = gates.erase[i] * end[i];
  }
  if (real) store(prepared.factors[kEraseFactor] + column, erase);
  store(space.tiles[0].at(token, column), gates.removal);
  store(space.tiles[1].at(token, column), gates.receptance);
  store(space.tiles[2].at(token, column), gates.erase);
  store(space.tiles[3].at(token, column), gates.key);
  __syncthreads();
  couple_tokens(space);
  __syncthreads();
  // Neighbouring blocks solve on different warps, and so on different warp schedulers.
  if (threadIdx.x / kWarp == (blockIdx.x + blockIdx.y) % 4) solve(space.squares);
  __syncthreads();
  multiply(space.squares[kAB], space.tiles[0], space.terms[0]);
  multiply(space.squares[kRB], space.tiles[0], space.terms[1]);
  multiply(space.squares[kAK], space.tiles[2], space.terms[2]);
  __syncthreads();
  if (!real) return;

  const auto term = [&](int n) { return load<kPiece>(&space.terms[n][token][column]); };
  Piece removal = term(0), read = term(1), key = term(2);
  for (int i = 0; i < kPiece; ++i) {
    const float inverse = __fdividef(1, start[i]);
    removal[i] *= inverse;
    read[i] = (read[i] + gates.receptance[i]) * inverse;
    key[i] = (key[i] + gates.key[i]) * end[i];
  }
  store(prepared.factors[kRemovalFactor] + column, removal);
  store(prepared.factors[kReadFactor] + column, read);
  store(prepared.factors[kKeyFactor] + column, key);
  if (column < kChunk)
    store(prepared.couplings.values + column, load<kPiece>(&space.squares[kRK][token][column]));
}

template <class Types>
__global__ void __launch_bounds__(kTeam, 5)
    prepare_kernel(StepView step, int rows, const __grid_constant__ Wkv7Args args,
                   const ChunkScratch scratch) {
  __shared__ ChunkMemory space;
  for_each_chunk(step, rows, [&](int first_row, int tokens) {
    prepare_chunk<Types>(args, scratch, first_row, tokens, space);
  });
}

}  // namespace

void prepare_chunks(Queue queue, StepView step, int rows, const Wkv7Args& args,
                    const ChunkScratch& scratch) {
  launch(queue, with_input_types(args, [](auto types) { return &prepare_kernel<decltype(types)>; }),
         {.grid = dim3(args.out.width / kHead, ceil_div(rows, kChunk)),
          .threads = kTeam,
          .cached = true},
         step, rows, args, scratch);
}

}  // namespace godwit::cuda
