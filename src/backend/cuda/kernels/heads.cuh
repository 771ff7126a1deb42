#pragma once

#include "backend/cuda/kernels/state.cuh"

// One token's update of a head's state matrix, in fp32, for kFusedHeadSize.

namespace godwit::cuda {

/// The vectors of a token that have a value for each key.
enum KeyVector { kReceptance, kDecay, kKey, kBonus, kRemoval = kBonus, kErase };
constexpr int kVectors6 = kBonus + 1;
constexpr int kVectors7 = kErase + 1;

/// A token's key vectors: whole, or one thread's slice.
template <int kVectors, int kSize = kHead>
struct KeyVectors {
  Floats<kSize> of[kVectors];

  template <int kShare>
  [[nodiscard]] __device__ KeyVectors<kVectors, kShare> share(int first) const {
    KeyVectors<kVectors, kShare> part;
    for (int n = 0; n < kVectors; ++n) part.of[n] = load<kShare>(of[n].lane + first);
    return part;
  }
};

/// Advances one value's row of the state by a token, and returns its output. The row's keys are
/// spread over neighbouring lanes.
template <int kSize>
__device__ float advance(Floats<kSize>& state, const KeyVectors<kVectors6, kSize>& token,
                         float value) {
  float read = 0;
  for (int i = 0; i < kSize; ++i) {
    const float fresh = token.of[kKey][i] * value;
    read += token.of[kReceptance][i] * fmaf(token.of[kBonus][i], fresh, state[i]);
    state[i] = fmaf(token.of[kDecay][i], state[i], fresh);
  }
  return warp_sum<kHead / kSize>(read);
}

template <int kSize>
__device__ float advance(Floats<kSize>& state, const KeyVectors<kVectors7, kSize>& token,
                         float value) {
  float removed = 0;
  for (int i = 0; i < kSize; ++i) removed += token.of[kRemoval][i] * state[i];
  removed = warp_sum<kHead / kSize>(removed);
  float read = 0;
  for (int i = 0; i < kSize; ++i) {
    state[i] = fmaf(token.of[kErase][i], removed,
                    fmaf(token.of[kDecay][i], state[i], token.of[kKey][i] * value));
    read += token.of[kReceptance][i] * state[i];
  }
  return warp_sum<kHead / kSize>(read);
}

/// A head's state matrix in a block's registers, read once and written once.
template <class State, int kThreads>
class HeadState {
 public:
  /// For a grid of heads along x and decoding rows along y.
  __device__ HeadState(const StepView& step, const StatePart& part, int slot)
      : kept_(matrix_of(part, slot) + threadIdx.x * Piece::kSize) {
#pragma unroll
    for (int n = 0; n < kTurns; ++n) pieces_[n] = Piece::load(kept_ + n * kTeams * kHead);
    if (threadIdx.x != kThreads - 1) return;
    // Resident blocks alone keep too few loads in flight, so prefetch a later row's state.
    constexpr unsigned kMatrixBytes = kHead * kHead * sizeof(State);
    constexpr unsigned kPrefetchDistance = 4 << 20;
    const unsigned later = blockIdx.y + kPrefetchDistance / kMatrixBytes / gridDim.x + 1;
    if (later >= gridDim.y) return;
    if (const StepRow token = step.rows[later]; token.length == 1)
      prefetch(matrix_of(part, token.slot), kMatrixBytes);
  }

  /// Advances the state by a token and stores it. The arrays have a float for each value.
  template <int kVectors>
  __device__ void finish(const KeyVectors<kVectors>& token, const float* values, float* reads) {
    const auto share = token.template share<Piece::kSize>(threadIdx.x % kLanes * Piece::kSize);
#pragma unroll
    for (int n = 0; n < kTurns; ++n) {
      const int value = n * kTeams + threadIdx.x / kLanes;
      Floats<Piece::kSize> state = pieces_[n].values();
      const float read = advance(state, share, values[value]);
      Piece::store(kept_ + n * kTeams * kHead, state, Dither(read));
      if (threadIdx.x % kLanes == 0) reads[value] = read;
    }
  }

 private:
  using Piece = StatePiece<State>;
  static constexpr int kLanes = kHead / Piece::kSize;
  static constexpr int kTeams = kThreads / kLanes;
  static constexpr int kTurns = kHead / kTeams;

  __device__ static State* matrix_of(const StatePart& part, int slot) {
    return at<State>(part, slot) + blockIdx.x * kHead * kHead;
  }

  State* kept_;
  Piece pieces_[kTurns];
};

/// For a decode kernel's grid. Large blocks have the lowest latency, and small blocks keep the most
/// heads in flight.
inline bool is_large_batch(dim3 grid) { return grid.x * grid.y > 256; }

/// The rows of one sequence's prefill.
struct PrefillRun {
  __device__ PrefillRun(const StepView& step, int run)
      : first(step.runs[run]), end(first + step.rows[first].length), slot(step.rows[first].slot) {}

  int first, end, slot;
};

/// Rows of floats. With the stride 0, they are the same for every token.
template <int kVectors>
struct HeadRows {
  Rows keys[kVectors];
  Rows value, out;
  StatePart state;
};

/// Scans the prefill rows, which form at most `runs` runs.
template <int kVectors>
void scan_prefill(Queue queue, StepView step, int runs, const HeadRows<kVectors>& rows);

}  // namespace godwit::cuda
