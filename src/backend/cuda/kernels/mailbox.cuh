#pragma once

#include "backend/cuda/kernels/common.cuh"

// Passing floats between resident blocks with no fence or grid barrier, either of which costs as
// much as a launch. The low bits of each float carry a tag, and the reader polls until the tag is
// the one that it expects. A place must not be written again until all its readers have read it.

namespace godwit::cuda {

__device__ inline uint4 relaxed_load(const void* from) {
  uint4 value;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(from)
               : "memory");
  return value;
}

__device__ inline void relaxed_store(void* to, uint4 value) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(value.x),
               "r"(value.y), "r"(value.z), "r"(value.w)
               : "memory");
}

__device__ inline void relaxed_store(void* to, unsigned value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

class Mail {
 public:
  /// Successive uses of a place must be fewer than 16 rounds apart, and the first round is 1.
  __device__ explicit Mail(unsigned round) : tag_(round & kTagMask) {}

  __device__ void send(float* to, float value) const { relaxed_store(to, tagged(value)); }

  __device__ void send(float* to, const Quad& values) const {
    relaxed_store(
        to, uint4{tagged(values[0]), tagged(values[1]), tagged(values[2]), tagged(values[3])});
  }

  /// Called by a whole warp. Waits for four floats at each address, and calls idle() between tries.
  /// A null address gives zeros.
  template <int kCount, class Idle>
  __device__ void receive(const float* const (&from)[kCount], Quad (&values)[kCount],
                          const Idle& idle) const {
    uint4 words[kCount];
#pragma unroll
    for (uint4& word : words) word = {tag_, tag_, tag_, tag_};
    for (int tries = 0;; ++tries) {
#pragma unroll
      for (int n = 0; n < kCount; ++n) {
        if (from[n] != nullptr) words[n] = relaxed_load(from[n]);
      }
      unsigned wrong = 0;
#pragma unroll
      for (const uint4& word : words)
        wrong |= (word.x ^ tag_) | (word.y ^ tag_) | (word.z ^ tag_) | (word.w ^ tag_);
      // Lanes that left one by one would stay apart, and every later shuffle would be slow.
      if (__all_sync(kAllLanes, (wrong & kTagMask) == 0)) break;
      if (tries == kMostTries) __trap();
      idle();
    }
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      values[n] = bit_cast<Quad>(uint4{words[n].x & ~kTagMask, words[n].y & ~kTagMask,
                                       words[n].z & ~kTagMask, words[n].w & ~kTagMask});
    }
  }

  template <int kCount>
  __device__ void receive(const float* const (&from)[kCount], Quad (&values)[kCount]) const {
    receive(from, values, [] {});
  }

 private:
  static constexpr unsigned kTagMask = 15;
  /// Several seconds' worth. An error is better than a GPU that hangs.
  static constexpr int kMostTries = 1 << 24;

  /// Rounds to nearest. A NaN may have every bit set, and must not be carried into its sign.
  [[nodiscard]] __device__ unsigned tagged(float value) const {
    const unsigned bits = __float_as_uint(value) + (value == value ? kTagMask / 2 + 1 : 0);
    return (bits & ~kTagMask) | tag_;
  }

  unsigned tag_;
};

}  // namespace godwit::cuda
