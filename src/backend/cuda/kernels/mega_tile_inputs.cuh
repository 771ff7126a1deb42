#pragma once

#include "backend/cuda/kernels/tiles.cuh"

// The vector of a quantised model's GEMV, as the MMA's N operand. Each value is split into two
// parts, which take the even and the odd columns.
//
// For an fp16 matrix they are an fp16 value and its remainder. For a quantised one they are the low
// and the high byte of a 16-bit integer, with a scale for each strip.

namespace godwit::cuda::mega {

/// What ldmatrix takes as one row: one part of 8 fp16 inputs, or of 16 integers.
using InputPiece = uint4;

struct StepInputs {
  /// Integers take only the first half.
  InputPiece pieces[kStepInputs / HalfTile::kPiece][2];
};

/// Of 16 integer inputs.
struct alignas(8) InputTerms {
  float scale;
  float sum;  ///< Scaled.
};

/// A vector from some step on.
struct InputsView {
  const StepInputs* steps;
  const InputTerms* terms;
};

template <int kSize>
class alignas(kCacheLine) TileInputs {
 public:
  /// Called by whole warps, with consecutive quads.
  __device__ void set(unsigned first, const Quad& values, const TileFormat& format) {
    unsigned largest = __float_as_uint(kLeast);
    for (int i = 0; i < 4; ++i) largest = max(largest, magnitude_bits(values[i]));
    for (int distance = 1; distance < kStrip / 4; distance *= 2)
      largest = max(largest, __shfl_xor_sync(kAllLanes, largest, distance));
    const float inverse = __fdividef(kMost, __uint_as_float(largest));
    Quad biased;
    float sum = 0;
    for (int i = 0; i < 4; ++i) {
      biased[i] = fmaf(values[i], inverse, kBias);
      sum += biased[i] - kBias;
    }
    sum = warp_sum<kBlockSide / 4>(sum);
    const float scale = __uint_as_float(largest) * (1 / kMost);
    if (first % kBlockSide == 0) terms_[first / kBlockSide] = {scale, sum * scale};
    format.bits == 0 ? set_halves(first, values) : set_bytes(first, bit_cast<uint4>(biased));
  }

  [[nodiscard]] __device__ InputsView from(int first) const {
    return {steps_ + first / kStepInputs, terms_ + first / kBlockSide};
  }

 private:
  /// The most that two signed bytes make up.
  static constexpr float kMost = 127 * 256 + 127;
  static constexpr float kLeast = 0x1p-100F;
  /// Leaves an integer in a float's low bits, with kByteBias added to its low byte.
  static constexpr float kBias = 0x1.8p23F + kByteBias;

  __device__ void set_halves(unsigned first, const Quad& values) {
    Quad rest = widen(narrow(values));
    for (int i = 0; i < 4; ++i) rest[i] = values[i] - rest[i];
    InputPiece* parts = steps_[first / kStepInputs].pieces[first % kStepInputs / HalfTile::kPiece];
    store(reinterpret_cast<__half*>(parts) + first % HalfTile::kPiece, values);
    store(reinterpret_cast<__half*>(parts + 1) + first % HalfTile::kPiece, rest);
  }

  /// A piece has its pairs of inputs in the order of a fragment's columns: 0, 8, 2, 10 and so on.
  __device__ void set_bytes(unsigned first, const uint4& biased) {
    auto* parts = reinterpret_cast<std::uint16_t(*)[kBlockSide / 2]>(
        steps_[first / kStepInputs].pieces[first % kStepInputs / kBlockSide]);
    const unsigned pairs[] = {__byte_perm(biased.x, biased.y, 0x5140),
                              __byte_perm(biased.z, biased.w, 0x5140)};
    for (int n = 0; n < 2; ++n) {
      const unsigned place = first % 8 + 2 * n + first % kBlockSide / 8;
      parts[0][place] = pairs[n] ^ kByteBias * 0x0101;
      parts[1][place] = pairs[n] >> 16;
    }
  }

  StepInputs steps_[kSize / kStepInputs];
  InputTerms terms_[kSize / kBlockSide];
};

}  // namespace godwit::cuda::mega
