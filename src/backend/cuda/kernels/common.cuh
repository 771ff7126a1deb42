#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "backend/cuda/check.hpp"
#include "backend/cuda/kernels/kernels.hpp"

namespace godwit::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;

template <class... Params, class... Args>
void launch(Queue queue, void (*kernel)(Params...), dim3 grid, int threads, const Args&... args) {
  if (grid.x == 0 || grid.y == 0) return;
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid,         dim3(threads), 0,
                                  queue.stream, &overlap,      queue.overlap ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, args...), "launch a kernel");
}

/// Waits for the kernel before, and lets the one after start. Every thread calls it before it
/// returns or touches anything but weights: that is what keeps overlapped kernels in order.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// 16 bytes of weights, which a step reads once and so should not evict inputs from the L1 cache.
__device__ inline uint4 stream_load(const void* from) {
  uint4 value;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(from));
  return value;
}

template <class T>
__device__ inline T* at(const Rows& rows, int row, int column = 0) {
  return static_cast<T*>(rows.data) + static_cast<std::int64_t>(row) * rows.stride + column;
}

__device__ inline float* at(const StatePart& state, int slot) {
  return state.first + slot * state.slot_stride;
}

__device__ inline float get(const Rows& rows, int row, int column) {
  return rows.half ? __half2float(*at<__half>(rows, row, column)) : *at<float>(rows, row, column);
}

__device__ inline void put(const Rows& rows, int row, int column, float value) {
  if (rows.half) {
    *at<__half>(rows, row, column) = __float2half_rn(value);
  } else {
    *at<float>(rows, row, column) = value;
  }
}

/// Consecutive floats that move as one access.
template <int kSize>
struct alignas(kSize < 4 ? kSize * sizeof(float) : 16) Floats {
  float lane[kSize];

  __device__ float& operator[](int i) { return lane[i]; }
  __device__ float operator[](int i) const { return lane[i]; }
};

template <int kSize>
struct alignas(kSize * sizeof(__half)) Halves {
  __half lane[kSize];
};

using Pair = Floats<2>;
using Quad = Floats<4>;

template <int kSize>
__device__ inline Floats<kSize> load(const float* from) {
  return *reinterpret_cast<const Floats<kSize>*>(from);
}

template <int kSize>
__device__ inline void store(float* to, const Floats<kSize>& values) {
  *reinterpret_cast<Floats<kSize>*>(to) = values;
}

template <int kSize>
__device__ inline Floats<kSize> load(const Rows& rows, int row, int column) {
  if (!rows.half) return load<kSize>(at<float>(rows, row, column));
  const Halves<kSize> halves =
      *reinterpret_cast<const Halves<kSize>*>(at<__half>(rows, row, column));
  Floats<kSize> values;
  for (int i = 0; i < kSize; ++i) values[i] = __half2float(halves.lane[i]);
  return values;
}

/// Lanes past the width are stored as zeros.
template <int kSize>
__device__ inline void store(const Rows& rows, int row, int column, Floats<kSize> values) {
  for (int i = 1; i < kSize; ++i) values[i] = column + i < rows.width ? values[i] : 0;
  if (!rows.half) return store(at<float>(rows, row, column), values);
  Halves<kSize> halves;
  for (int i = 0; i < kSize; ++i) halves.lane[i] = __float2half_rn(values[i]);
  *reinterpret_cast<Halves<kSize>*>(at<__half>(rows, row, column)) = halves;
}

__device__ inline float mix(float from, float to, float amount) {
  return from + (to - from) * amount;
}
__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

__device__ inline float activate(Activation activation, float x) {
  switch (activation) {
    case Activation::None: break;
    case Activation::Sigmoid: return sigmoid(x);
    case Activation::Tanh: return tanhf(x);
    case Activation::Silu: return x / (1 + expf(-x));
    case Activation::Decay: return expf(-expf(x));
    case Activation::ReluSquared: return x < 0 ? 0 : x * x;  // Keeps NaN, as fmaxf would not.
    case Activation::Exp: return expf(x);
    case Activation::InverseLength: return 1 / fmaxf(sqrtf(x), kMinLength);
  }
  return x;
}

__device__ inline void finish_output(const ProductArgs& product, int row, int column, float sum) {
  if (column >= product.out.width) return;
  put(product.out, row, column,
      product.accumulate ? get(product.out, row, column) + sum : activate(product.activation, sum));
}

/// The sum over each aligned group of kLanes lanes, in all of them.
template <int kLanes = kWarp, class T>
__device__ inline T warp_sum(T value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

/// Lane-wise sums over the block, in every thread.
template <int kSize>
__device__ inline Floats<kSize> block_sum(Floats<kSize> values) {
  __shared__ Floats<kSize> partial[kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  for (int i = 0; i < kSize; ++i) values[i] = warp_sum(values[i]);
  __syncthreads();
  if (lane == 0) partial[threadIdx.x / kWarp] = values;
  __syncthreads();
  for (int i = 0; i < kSize; ++i)
    values[i] = warp_sum(lane < blockDim.x / kWarp ? partial[lane][i] : 0);
  return values;
}

__device__ inline float block_sum(float value) { return block_sum(Floats<1>{value})[0]; }

}  // namespace godwit::cuda
