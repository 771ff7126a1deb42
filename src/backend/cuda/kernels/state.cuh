#pragma once

#include "backend/cuda/kernels/common.cuh"

// Reading and writing states of floats or of halves.

namespace godwit::cuda {

constexpr int kHead = kFusedHeadSize;

/// Stochastic rounding to fp16, which is unbiased. Rounding to nearest would undo any decay of less
/// than half an ulp, token after token. The noise is a hash of a value computed from the token, so
/// results are deterministic.
class Dither {
 public:
  /// Adds no noise, and so rounds to nearest.
  Dither() = default;
  __device__ explicit Dither(float seed) {
    unsigned hash = __float_as_uint(seed) * 0x9E3779B1U;
    hash = (hash ^ hash >> 15) * 0x85EBCA6BU;
    // Less than half an ulp of 1, in either direction.
    noise_ = (__uint_as_float(0x3F800000U | hash >> 9) - 1.5F) * 0x1.FFp-11F;
  }

  /// The value plus noise, to be rounded to nearest.
  __device__ float operator()(float value) const {
    return fmaf(__uint_as_float(__float_as_uint(value) & 0x7F800000U), noise_, value);
  }

 private:
  float noise_ = 0;
};

template <class T = float>
__device__ inline T* at(const StatePart& state, int slot) {
  return reinterpret_cast<T*>(state.first + slot * state.slot_bytes);
}

__device__ inline float get(const StatePart& state, int slot, int index) {
  return state.format == StateFormat::Fp16 ? __half2float(at<__half>(state, slot)[index])
                                           : at(state, slot)[index];
}

__device__ inline void put(const StatePart& state, int slot, int index, float value,
                           const Dither& dither) {
  if (state.format == StateFormat::Fp16) {
    at<__half>(state, slot)[index] = __float2half_rn(dither(value));
  } else {
    at(state, slot)[index] = value;
  }
}

/// The 16 bytes of a state that a thread moves at once. A step touches them once, so streaming
/// accesses keep them from evicting activations.
template <class T>
struct StatePiece {
  static constexpr int kSize = sizeof(uint4) / sizeof(T);

  __device__ static StatePiece load(const T* from) {
    return {__ldcs(reinterpret_cast<const uint4*>(from))};
  }

  __device__ static void store(T* to, Floats<kSize> values, const Dither& dither) {
    uint4 bits;
    if constexpr (kSize == 4) {
      bits = bit_cast<uint4>(values);
    } else {
      for (int i = 0; i < kSize; ++i) values[i] = dither(values[i]);
      bits = bit_cast<uint4>(narrow(values));
    }
    __stcs(reinterpret_cast<uint4*>(to), bits);
  }

  [[nodiscard]] __device__ Floats<kSize> values() const {
    if constexpr (kSize == 4) {
      return bit_cast<Quad>(bits);
    } else {
      return widen(bit_cast<Halves<kSize>>(bits));
    }
  }

  uint4 bits;
};

}  // namespace godwit::cuda
