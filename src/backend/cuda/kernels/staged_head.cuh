#pragma once

#include "backend/cuda/kernels/int16_head.cuh"

namespace godwit::cuda {

/// The matrix of head blockIdx.x in shared memory, on its way from or to a state of any format.
/// The whole block makes each call, and it needs kThreads threads or more.
class StagedHead {
 public:
  static constexpr int kThreads = 256;

  __device__ float& operator()(int key, int value) { return values_[key][value]; }

  /// Ends with a barrier.
  __device__ void read(const StatePart& state, int slot) {
    if (state.format == StateFormat::Int16) {
      read(Int16Head(state, slot));
    } else if (threadIdx.x < kThreads) {
      float own[kShare];
#pragma unroll
      for (int n = 0; n < kShare; ++n) own[n] = get(state, slot, index_of(n));
#pragma unroll
      for (int n = 0; n < kShare; ++n) element(index_of(n)) = own[n];
    }
    __syncthreads();
  }

  /// Starts with a barrier.
  __device__ void write(const StatePart& state, int slot) {
    __syncthreads();
    if (threadIdx.x >= kThreads) return;
    if (state.format == StateFormat::Int16) return write(Int16Head(state, slot));
#pragma unroll 4
    for (int n = 0; n < kShare; ++n) {
      const float value = element(index_of(n));
      put(state, slot, index_of(n), value, Dither(value));
    }
  }

 private:
  static constexpr int kShare = kHead * kHead / kThreads;
  static constexpr int kQuads = kKeyQuads * kWarp / kThreads;

  __device__ static int index_of(int n) {
    return blockIdx.x * kHead * kHead + n * kThreads + threadIdx.x;
  }
  __device__ float& element(int index) { return values_[index % kHead][index / kHead % kHead]; }
  __device__ static int quad_of(int n) { return threadIdx.x % kThreads / kWarp * kQuads + n; }

  __device__ void read(const Int16Head& head) {
    uint4 quads[kQuads];
    for (int n = 0; n < kQuads; ++n) quads[n] = __ldcs(&head.codes()[quad_of(n)][lane_index()]);
    const TokenLog<kLogTokens> log(head, head.header().size);
    if (threadIdx.x < kWarp) log.weigh(weights_);
    __syncthreads();
    if (threadIdx.x >= kThreads) return;
#pragma unroll
    for (int n = 0; n < kQuads; ++n) {
      const unsigned codes[] = {quads[n].x, quads[n].y, quads[n].z, quads[n].w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int key = 4 * quad_of(n) + i;
        store(values_[key] + 2 * lane_index(), log.state_at(weights_, key, codes[i]));
      }
    }
  }

  __device__ void write(const Int16Head& head) {
#pragma unroll
    for (int n = 0; n < kQuads; ++n) {
      unsigned codes[4];
      Quad scales;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        codes[i] = quantise(load<2>(values_[4 * quad_of(n) + i] + 2 * lane_index()), scales[i]);
      __stcs(&head.codes()[quad_of(n)][lane_index()],
             uint4{codes[0], codes[1], codes[2], codes[3]});
      if (lane_index() == 0) store(head.scales().lane + 4 * quad_of(n), scales);
    }
    if (threadIdx.x == 0) head.header().size = 0;
  }

  alignas(16) float values_[kHead][kHead + 4];  // The padding avoids bank conflicts.
  KeyWeights weights_;
};

}  // namespace godwit::cuda
