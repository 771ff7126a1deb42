#pragma once

#include "backend/cuda/kernels/mega_gemv.cuh"

// What the megakernel's blocks fetch into L2 while they wait for one another.

namespace godwit::cuda::mega {

/// Fetches the start of a warp's share of a matrix, so that L2 and the memory can later serve the
/// matrix side by side. It takes steps of a few lines, since a burst would hold up the loads that
/// other blocks wait for.
template <int kLines>
class PacedPrefetch {
 public:
  PacedPrefetch() = default;

  /// For the nth of `count` warps.
  __device__ PacedPrefetch(const Args& args, const Weights& weights, int outputs, unsigned n,
                           unsigned count) {
    const unsigned share = bytes_of(weights, outputs) / count / kCacheLine * kCacheLine;
    const int bytes = min(static_cast<int>(share / 2), 2 * args.prefetch_bytes / kWarps);
    const int offset = static_cast<int>(fresh_thread_index() % kWarp) * kCacheLine;
    next_ = weights.data + std::uint64_t{share} * n + offset;
    left_ = offset < kStride ? bytes - offset : 0;
  }

  __device__ void step() {
    if (left_ > 0) prefetch_line(next_);
    next_ += kStride;
    left_ = max(left_ - kStride, 0);
  }

 private:
  static constexpr int kStride = kLines * kCacheLine;

  const std::byte* next_ = nullptr;
  int left_ = 0;
};

using UpPrefetch = PacedPrefetch<8>;
using ProjectionPrefetch = PacedPrefetch<16>;

/// Called by a whole block. Fetches the first of its rows of an fp16 matrix at once.
__device__ inline void prefetch_rows(const Args& args, const Weights& weights, const Range& rows) {
  if (weights.format.bits > 0) return;
  const auto* first =
      reinterpret_cast<const __half*>(weights.data) + std::int64_t{rows.first} * args.width;
  const int bytes =
      min(rows.size * args.width * static_cast<int>(sizeof(__half)), args.prefetch_bytes);
#pragma unroll 1
  for (int at = fresh_thread_index() * kCacheLine; at < bytes; at += kThreads * kCacheLine)
    prefetch_line(reinterpret_cast<const std::byte*>(first) + at);
}

/// Called by every block. The last warps, which seldom have sums to add, fetch the heads' weights
/// and their `state_bytes` of state.
__device__ inline void prefetch_time_mix(const Layer& layer, int width, const std::byte* state,
                                         unsigned state_bytes) {
  const unsigned thread = fresh_thread_index();
  const unsigned part = kWarps - 1 - thread / kWarp;
  if (part > kLowRanks) return;
  const std::byte* start = state;
  unsigned bytes = state_bytes;
  if (part < kLowRanks) {
    start = layer.expansions[part].data;
    bytes = bytes_of(layer.expansions[part], width);
  }
#pragma unroll 1
  for (unsigned at = (blockIdx.x * kWarp + thread % kWarp) * kCacheLine; at < bytes;
       at += gridDim.x * kWarp * kCacheLine)
    prefetch_line(start + at);
}

}  // namespace godwit::cuda::mega
