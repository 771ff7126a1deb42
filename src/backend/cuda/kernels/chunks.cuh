#pragma once

#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/wkv7.cuh"

// Prefill on the tensor cores, in chunks of 16 tokens. This is the algebra of RWKV-7, and
// chunks_prepare6.cu has what differs for earlier versions.
//
// Let P[t] be the product of a chunk's decays up to token t. With a row for each token, let
//
//   A = removal · P[t - 1]    R = receptance · P[t]    B = erase / P[t]    K = key / P[t]
//
// Let below() keep the strict lower triangle, and upto() the diagonal too. What the tokens remove
// from a state S[value, key] is then T A Sᵀ + M V, where
//
//   T = (1 - below(A Bᵀ))⁻¹    M = T below(A Kᵀ)
//
// T and M do not depend on the state, so the prepare kernel computes for all chunks in parallel
//
//   Removal = T A                   Read = R + upto(R Bᵀ) T A    C = upto(R Kᵀ) + upto(R Bᵀ) M
//   Erase = B · P[16]               Key = (K + Mᵀ B) · P[16]
//
// and the scan kernel takes the chunks in order, accumulating the state in fp32:
//
//   Y = Read Sᵀ + C V               S ← S · P[16] + (S Removalᵀ) Erase + Vᵀ Key
//
// No decay is under 0.545. So if P is taken relative to the chunk's middle, it stays within a
// factor of 128 of 1, and A, R, B and K fit in fp16.

namespace godwit::cuda {

constexpr int kChunk = kBlockSide;
constexpr int kPiece = HalfTile::kPiece;
constexpr int kTeam = kChunk * kHead / kPiece;  // Threads per tile, at 16 bytes each.

/// Only RWKV-7 has the last two.
enum Factor { kReadFactor, kKeyFactor, kValueFactor, kRemovalFactor, kEraseFactor, kFactors };

struct alignas(16) Couplings {
  __half values[kChunk];  ///< A row of C.
  float bonus;
};

/// The prepare kernel's output for one head of one token. P[16] goes to ChunkScratch::decays,
/// in the chunk's first row.
struct alignas(32) PreparedToken {
  __half factors[kFactors][kHead];
  Couplings couplings;

  /// For the head of blockIdx.x.
  __device__ static PreparedToken& of(const ChunkScratch& scratch, int row) {
    return reinterpret_cast<PreparedToken*>(at<__half>(scratch.prepared, row))[blockIdx.x];
  }
};

static_assert(sizeof(PreparedToken) == kPreparedHalves * sizeof(__half));

struct Place {
  int token = threadIdx.x % kTeam / (kHead / kPiece);
  int column = threadIdx.x % (kHead / kPiece) * kPiece;
};

/// The body of a prepare kernel. For one head, a block takes the chunks that start within its 16
/// rows, usually just one, and calls prepare(first_row, tokens) for each.
template <class Prepare>
__device__ void for_each_chunk(const StepView& step, int rows, const Prepare& prepare) {
  pdl_launch_dependents();
  const int row = blockIdx.y * kChunk + lane_index();
  const StepRow token = lane_index() < kChunk && row < rows ? step.rows[row] : StepRow{};
  unsigned starts = __ballot_sync(kAllLanes, token.length > 1 && token.position % kChunk == 0);
  pdl_wait();
  for (; starts != 0; starts &= starts - 1) {
    const int start = __ffs(static_cast<int>(starts)) - 1;
    const int left = __shfl_sync(kAllLanes, token.length - token.position, start);
    prepare(blockIdx.y * kChunk + start, min(left, kChunk));
  }
}

void prepare_chunks(Queue queue, StepView step, int rows, const Wkv7Args& args,
                    const ChunkScratch& scratch);
void prepare_chunks(Queue queue, StepView step, int rows, const Scan6Args& args,
                    const ChunkScratch& scratch);

}  // namespace godwit::cuda
