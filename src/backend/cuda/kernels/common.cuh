#pragma once

#include <cstring>
#include <type_traits>

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "backend/cuda/check.hpp"
#include "backend/cuda/kernels/launch.hpp"

namespace godwit::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;

/// The architecture that device code is being compiled for, such as 80.
#ifdef __CUDA_ARCH__
constexpr int kArchitecture = __CUDA_ARCH__ / 10;
#else
constexpr int kArchitecture = 0;
#endif

template <class... Params>
void launch(Queue queue, void (*kernel)(Params...), const LaunchShape& shape,
            std::type_identity_t<const Params&>... args) {
  const void* arguments[] = {&args...};
  start_kernel(queue, reinterpret_cast<const void*>(kernel), shape, const_cast<void**>(arguments));
}

template <class... Params>
void launch(Queue queue, void (*kernel)(Params...), dim3 grid, int threads,
            std::type_identity_t<const Params&>... args) {
  launch(queue, kernel, {.grid = grid, .threads = dim3(threads), .cached = true}, args...);
}

template <class... Kernels>
void load_kernels(Kernels*... kernels) {
  for (const void* kernel : {reinterpret_cast<const void*>(kernels)...}) {
    cudaFuncAttributes unused{};
    check(cudaFuncGetAttributes(&unused, kernel), "load a kernel");
  }
}

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarp); }

/// threadIdx.x, read anew. In a kernel that loops over much code, the compiler would hoist all that
/// follows from the index out of the loop, and then spill it.
__device__ inline unsigned fresh_thread_index() {
  unsigned index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

/// Programmatic dependent launch (PDL): lets the next kernel start. Calling this before pdl_wait()
/// lets several kernels queue up, each loading its weights.
__device__ inline void pdl_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Waits for all earlier kernels. Before this call a block may touch only weights, the step and its
/// operation's own state, and it may write that state only if no other operation reads it. It must
/// not return, or overlapped kernels could finish out of order.
__device__ inline void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// For kernels that let only one successor start early.
__device__ inline void pdl_wait_and_launch() {
  pdl_wait();
  pdl_launch_dependents();
}

/// No launch of the kernel may ask for more than kMostBytes. tools/check_kernels.py reads that from
/// the name of an unused register, and checks it against each GPU's limit.
template <class T, int kMostBytes>
__device__ inline T& dynamic_shared() {
#ifdef GODWIT_CHECK_KERNELS
  asm("{ .reg .b32 most_dynamic_shared_%0; }" ::"n"(kMostBytes));
#endif
  extern __shared__ __align__(128) std::byte dynamic_bytes[];
  return *reinterpret_cast<T*>(dynamic_bytes);
}

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// An L2 cache policy (sm_80 on). Weights are read once a step, so they are evicted first, and the
/// small vectors and the kernels' own code stay.
__device__ inline std::uint64_t evict_first() {
  std::uint64_t policy = 0;
#if __CUDA_ARCH__ >= 800
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
#endif
  return policy;
}

/// cp.async (sm_80 on): fills 16 bytes of shared memory with `bytes` from `from`, then zeros.
__device__ inline void copy_async(void* to, const void* from, int bytes) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes)
               : "memory");
#endif
}

/// The same for weights that no other block reads. `offset` is added to both addresses.
__device__ inline void stream_async(void* to, const void* from, int bytes, int offset = 0) {
#if __CUDA_ARCH__ >= 800
  // The limit changes no address, but keeps it in one register. If a cache hint comes with a
  // uniform register's offset, ptxas 13.0 emits an illegal instruction.
  const unsigned address = min(shared_address(to), 1U << 31) + offset;
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(address),
               "l"(static_cast<const std::byte*>(from) + offset), "r"(bytes), "l"(evict_first())
               : "memory");
#endif
}

/// Closes a group of this thread's cp.async copies.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most kPending of those groups are in flight.
template <int kPending>
__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// A barrier of a block's first warps. Two that may be open at once need different names.
template <int kWarps, int kName = 0>
__device__ inline void sync_warps() {
  asm volatile("bar.sync %0, %1;" ::"n"(kName), "n"(kWarps * kWarp) : "memory");
}

/// Prefetches a multiple of 16 bytes into L2. Does nothing before sm_90.
__device__ inline void prefetch(const void* from, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

constexpr int kCacheLine = 128;

/// Prefetches one cache line into L2.
__device__ inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Called by every block after its last load. The blocks that start last do the prefetching.
__device__ inline void prefetch_lines(const PrefetchList& next) {
  const unsigned blocks = gridDim.x * gridDim.y;
  const unsigned sharing = min(blocks, 128U);
  const unsigned block = blocks - 1 - (blockIdx.y * gridDim.x + blockIdx.x);
  if (block >= sharing) return;
#pragma unroll 1
  for (const auto [start, bytes] : next.stretches) {
    if (bytes == 0) return;
    for (unsigned at = (block * blockDim.x + threadIdx.x) * kCacheLine; at < bytes;
         at += sharing * blockDim.x * kCacheLine) {
      prefetch_line(start + at);
    }
  }
}

template <class To, class From>
__device__ inline To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// Loads 16 bytes of weights, bypassing L1: they are read once, and would evict inputs.
__device__ inline uint4 stream_load(const void* from) {
  uint4 value;
#if __CUDA_ARCH__ >= 800
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(from), "l"(evict_first()));
#else
  value = __ldcs(static_cast<const uint4*>(from));
#endif
  return value;
}

template <class T>
__device__ inline T* at(const Rows& rows, int row, int column = 0) {
  return static_cast<T*>(rows.data) + static_cast<std::int64_t>(row) * rows.stride + column;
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
  __half2 pairs[kSize / 2];
};

template <int kSize>
__device__ inline Floats<kSize> widen(Halves<kSize> halves) {
  Floats<kSize> values;
  for (int i = 0; i < kSize; i += 2) {
    values[i] = __low2float(halves.pairs[i / 2]);
    values[i + 1] = __high2float(halves.pairs[i / 2]);
  }
  return values;
}

template <int kSize>
__device__ inline Halves<kSize> narrow(const Floats<kSize>& values) {
  Halves<kSize> halves;
  for (int i = 0; i < kSize; i += 2)
    halves.pairs[i / 2] = __floats2half2_rn(values[i], values[i + 1]);
  return halves;
}

/// The integer type that moves kSize halves in one access.
template <int kSize>
using HalfBits =
    std::conditional_t<kSize == 8, uint4, std::conditional_t<kSize == 4, uint2, unsigned>>;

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
__device__ inline Floats<kSize> load(const __half* from) {
  const auto bits = *reinterpret_cast<const HalfBits<kSize>*>(from);
  return widen(bit_cast<Halves<kSize>>(bits));
}

template <int kSize>
__device__ inline void store(__half* to, const Floats<kSize>& values) {
  *reinterpret_cast<HalfBits<kSize>*>(to) = bit_cast<HalfBits<kSize>>(narrow(values));
}

template <int kSize>
__device__ inline Floats<kSize> load(const Rows& rows, int row, int column) {
  return rows.half ? load<kSize>(at<__half>(rows, row, column))
                   : load<kSize>(at<float>(rows, row, column));
}

/// Lanes past the width are stored as zeros.
template <int kSize>
__device__ inline void store(const Rows& rows, int row, int column, Floats<kSize> values) {
  for (int i = 1; i < kSize; ++i) values[i] = column + i < rows.width ? values[i] : 0;
  rows.half ? store(at<__half>(rows, row, column), values)
            : store(at<float>(rows, row, column), values);
}

/// The same for rows that may be in two parts.
template <int kSize>
__device__ inline void store_parts(const Rows& rows, int row, int column, Floats<kSize> values) {
  store(rows, row * rows.parts, column, values);
  if (rows.parts == 1) return;
  const Floats<kSize> rounded = widen(narrow(values));
  for (int i = 0; i < kSize; ++i) values[i] = column + i < rows.width ? values[i] - rounded[i] : 0;
  store(at<__half>(rows, 2 * row + 1, column), values);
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
    case Activation::Relu: return x < 0 ? 0 : x;
    case Activation::ReluSquared: return x < 0 ? 0 : x * x;  // Keeps NaN, as fmaxf would not.
    case Activation::Exp: return expf(x);
    case Activation::InverseLength: return 1 / fmaxf(sqrtf(x), kMinLength);
  }
  return x;
}

/// Supports the activations that has_activation() accepts.
template <int kCount>
__device__ void activate_all(Activation activation, float (&sums)[kCount]) {
  if (activation == Activation::ReluSquared) {
#pragma unroll
    for (float& x : sums) x = activate(Activation::ReluSquared, x);
  } else if (activation != Activation::None) {
    // Sigmoid, SiLU and tanh share their code: tanh(x) is 2 sigmoid(2x) - 1.
    const float gain = activation == Activation::Tanh ? 2 : 1;
#pragma unroll
    for (float& x : sums)
      x = sigmoid(gain * x) * (activation == Activation::Silu ? x : gain) + (1 - gain);
  }
}

__device__ inline void finish_output(const MatMulArgs& matmul, int row, int column, float sum) {
  if (column >= matmul.out.width) return;
  put(matmul.out, row, column,
      matmul.accumulate ? get(matmul.out, row, column) + sum : activate(matmul.activation, sum));
}

/// All-reduces a sum over each aligned group of kLanes lanes.
template <int kLanes = kWarp, class T>
__device__ inline T warp_sum(T value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

/// For vectors of which each lane of a warp has two elements.
__device__ inline float dot(Pair left, Pair right) {
  return warp_sum(left[0] * right[0] + left[1] * right[1]);
}

/// Orders floats by magnitude, with NaN above infinity.
__device__ inline unsigned magnitude_bits(float value) {
  return __float_as_uint(value) & 0x7FFFFFFFU;
}

__device__ inline unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
#endif
}

/// All-reduces each element's sum over the block.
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
