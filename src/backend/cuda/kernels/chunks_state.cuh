#pragma once

#include "backend/cuda/kernels/chunks.cuh"
#include "backend/cuda/kernels/staged_head.cuh"

// The arithmetic of the scan over chunks. `In` is the type of RWKV-7's output gate, and NoGate
// stands for RWKV-5 and RWKV-6.

namespace godwit::cuda {

struct NoGate {};

template <class In>
constexpr bool kIsRwkv7 = !std::is_same_v<In, NoGate>;

/// A prepared chunk in shared memory. Rows past the end of the run are zeros.
template <class In>
struct Chunk {
  HalfTile factors[kFactors];
  In gate[kChunk][kHead];
  Couplings couplings[kChunk];
  float decays[kHead];
};

using Reads = float[kChunk][kHead + 4];

/// A segment of tokens acts on the state as S → S (diag(diagonal) + transition) + offset. The
/// diagonal stays in fp32, since some keys hardly decay.
struct SegmentMap {
  HalfTile transition[HalfTile::kBlocks];
  float diagonal[kHead];
  Quad offset[2 * HalfTile::kBlocks][kTeam];  ///< As the threads of a team hold it.
};

/// The state of 16 of a head's values, which one warp of a team keeps in registers.
class StateRows {
 public:
  __device__ void read(StagedHead& head) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) own(i) = head(key_of(i), value_of(i));
  }

  __device__ void write(StagedHead& head) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) head(key_of(i), value_of(i)) = own(i);
  }

  __device__ void set_diagonal(float value) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) own(i) = key_of(i) == value_of(i) ? value : 0;
  }

  __device__ void read_offset(const SegmentMap& map) {
#pragma unroll
    for (int n = 0; n < 2 * kBlocks; ++n)
      blocks_[n / 2].sides[n % 2] = map.offset[n][threadIdx.x % kTeam];
  }

  __device__ void write_offset(SegmentMap& map) const {
#pragma unroll
    for (int n = 0; n < 2 * kBlocks; ++n)
      map.offset[n][threadIdx.x % kTeam] = blocks_[n / 2].sides[n % 2];
  }

  /// For a state that began as the identity, and to which no values were added.
  __device__ void write_transition(SegmentMap& map) {
#pragma unroll
    for (int i = 0; i < kSize; i += 2) {
      Pair pair{own(i), own(i + 1)};
      for (int j = 0; j < 2; ++j) {
        if (key_of(i + j) != value_of(i)) continue;
        map.diagonal[value_of(i)] = pair[j];
        pair[j] = 0;
      }
      store(map.transition[warp()].at(FloatBlock::row(i % 8), key_of(i)), pair);
    }
  }

  /// Applies a segment's map, whose transition and diagonal are in place of a chunk's factors and
  /// decays.
  template <class In>
  __device__ void apply(Chunk<In>& map, StateRows offset) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) offset.own(i) += own(i) * map.decays[key_of(i)];
    if constexpr (kIsRwkv7<In>) {
#pragma unroll
      for (int n = 0; n < kBlocks * kBlocks; ++n) {
        multiply_add(offset.blocks_[n % kBlocks], narrow(blocks_[n / kBlocks]),
                     map.factors[n / kBlocks].transposed_block(n % kBlocks));
      }
    }
    *this = offset;
  }

  /// Advances the state by a chunk, and gives the tokens' outputs if kReads. Without `adds`, their
  /// values count as zeros.
  ///
  /// Every MMA is transposed, so that its accumulator has the layout of the next one's A operand.
  template <bool kReads, class In>
  __device__ void advance(Chunk<In>& chunk, Reads& reads, bool adds = true) {
    // All loads are issued first, in order of use, so that none waits for an MMA.
    HalfBlock removal[kBlocks], receptance[kBlocks], key[kBlocks], erase[kBlocks];
    for (int n = 0; kIsRwkv7<In> && n < kBlocks; ++n)
      removal[n] = chunk.factors[kRemovalFactor].block(n);
    const HalfBlock values =
        adds ? chunk.factors[kValueFactor].transposed_block(warp()) : HalfBlock{};
    for (int n = 0; n < kBlocks; ++n)
      key[n] = adds ? chunk.factors[kKeyFactor].transposed_block(n) : HalfBlock{};
    Pair decays[kSize / 4];
    for (int i = 0; i < kSize; i += 4) decays[i / 4] = load<2>(chunk.decays + key_of(i));
    for (int n = 0; kIsRwkv7<In> && n < kBlocks; ++n)
      erase[n] = chunk.factors[kEraseFactor].transposed_block(n);
    for (int n = 0; kReads && n < kBlocks; ++n) receptance[n] = chunk.factors[kReadFactor].block(n);
    const HalfBlock couplings = kReads ? load_block(chunk.couplings[lane_index() % kChunk].values +
                                                    lane_index() / kChunk * kPiece)
                                       : HalfBlock{};

    // Without removal, nothing keeps a state within fp16's range.
    const int excess = kReads && !kIsRwkv7<In> ? excess_exponent() : 0;
    HalfBlock state[kBlocks];
    FloatBlock removed{};
    FloatBlock read{};
#pragma unroll
    for (int n = 0; n < kBlocks; ++n) {
      state[n] = narrow(scaled(blocks_[n], -excess));
      if (kIsRwkv7<In>) multiply_add(removed, state[n], removal[n]);
      for (int i = 0; i < 8; ++i) blocks_[n][i] *= decays[2 * n + i / 4][i % 2];
      multiply_add(blocks_[n], values, key[n]);
    }
#pragma unroll
    for (int n = 0; n < kBlocks; ++n) {
      if (kReads) multiply_add(read, state[n], receptance[n]);
      if (kIsRwkv7<In>) multiply_add(blocks_[n], narrow(removed), erase[n]);
    }
    if constexpr (kReads) {
      read = scaled(read, excess);
      multiply_add(read, values, couplings);
#pragma unroll
      for (int i = 0; i < 8; ++i) reads[FloatBlock::column(i)][value_of(i)] = read[i];
    }
  }

 private:
  static constexpr int kBlocks = HalfTile::kBlocks;
  static constexpr int kSize = 8 * kBlocks;
  static constexpr int kFractionBits = 23;
  static constexpr int kExponentBias = 127;

  __device__ static int warp() { return threadIdx.x % kTeam / kWarp; }
  __device__ static int key_of(int i) { return i / 8 * kBlockSide + FloatBlock::column(i % 8); }
  __device__ static int value_of(int i) { return warp() * kBlockSide + FloatBlock::row(i % 8); }
  __device__ float& own(int i) { return blocks_[i / 8][i % 8]; }

  /// The least n ≥ 0 for which all that the warp holds is under 2^(15 + n).
  __device__ int excess_exponent() {
    float most = 0x1p14F;
#pragma unroll
    for (int i = 0; i < kSize; ++i) most = fmaxf(most, fabsf(own(i)));
    return static_cast<int>(warp_max(magnitude_bits(most)) >> kFractionBits) - kExponentBias - 14;
  }

  __device__ static FloatBlock scaled(FloatBlock block, int exponent) {
    const float factor = __int_as_float((kExponentBias + exponent) << kFractionBits);
    for (int i = 0; i < 8; ++i) block[i] *= factor;
    return block;
  }

  FloatBlock blocks_[kBlocks];
};

}  // namespace godwit::cuda
