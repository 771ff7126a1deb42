#pragma once

#include <climits>
#include <initializer_list>

#include "backend/cuda/kernels/common.cuh"

// Top-k and top-p without sorting: a radix select within one block. Its histograms hold integers,
// so the result does not depend on the order of the atomics.

namespace godwit::cuda {

constexpr int kRowThreads = 1024;

/// Candidates in order of id: a whole row, or with `ids`, a list.
struct Tokens {
  const float* logits;
  int size;
  const int* ids = nullptr;

  [[nodiscard]] __device__ int id(int index) const { return ids != nullptr ? ids[index] : index; }
  /// The number of consecutive tokens that each warp takes.
  [[nodiscard]] __device__ int span() const {
    constexpr int kTurn = 4 * kWarp;
    return (size + 4 * kRowThreads - 1) / (4 * kRowThreads) * kTurn;
  }

  /// Calls `visit(index, logit)` for this thread's share, in rising order.
  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    constexpr int kInFlight = 4;
    constexpr int kTurn = 4 * kWarp;
    int first = threadIdx.x / kWarp * span();
    const int end = min(size, first + span());
    const int own = threadIdx.x % kWarp * 4;
    for (; first + kInFlight * kTurn <= end; first += kInFlight * kTurn) {
      Quad quads[kInFlight];
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) quads[n] = load<4>(logits + first + own + n * kTurn);
#pragma unroll
      for (int n = 0; n < 4 * kInFlight; ++n)
        visit(first + own + n / 4 * kTurn + n % 4, quads[n / 4][n % 4]);
    }
#pragma unroll 1
    for (int index = first + own / 4; index < end; index += kWarp) visit(index, logits[index]);
  }
};

/// The largest of the block's values, in every thread.
template <class T>
__device__ T block_max(T value) {
  __shared__ T partial[kWarp];
  const auto warp_max = [](T own) {
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      own = max(own, __shfl_xor_sync(kAllLanes, own, distance));
    return own;
  };
  value = warp_max(value);
  __syncthreads();
  if (threadIdx.x % kWarp == 0) partial[threadIdx.x / kWarp] = value;
  __syncthreads();
  return warp_max(partial[threadIdx.x % (blockDim.x / kWarp)]);
}

struct Prefix {
  unsigned before;  ///< The sum over the threads before this one.
  unsigned total;
};

__device__ inline Prefix block_prefix(unsigned value) {
  __shared__ unsigned warp_totals[kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  const unsigned warp = threadIdx.x / kWarp;
  unsigned running = value;
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const unsigned below = __shfl_up_sync(kAllLanes, running, distance);
    if (lane >= distance) running += below;
  }
  __syncthreads();
  if (lane == kWarp - 1) warp_totals[warp] = running;
  __syncthreads();
  return {running - value + warp_sum(lane < warp ? warp_totals[lane] : 0),
          warp_sum(warp_totals[lane])};
}

/// A token's sort key: its rank in the high bits, and its index in the low bits.
using Key = unsigned long long;

/// Orders tokens by their logit's distance from a centre. Those with keys up to `last` are kept.
struct Order {
  static constexpr int kDigitBits = 11;
  static constexpr int kRankBits = 29;
  static constexpr int kIndexBits = 5 * kDigitBits - kRankBits;
  static constexpr unsigned kLastRank = (1U << kRankBits) - 1;
  static constexpr Key kAll = (Key{1} << (kRankBits + kIndexBits)) - 1;
  /// Leaves out the logits of -infinity.
  static constexpr Key kAllFinite = (Key{kLastRank} << kIndexBits) - 1;

  float peak;
  float depth;  ///< The centre's distance below the peak.
  Key last;

  /// The bits of the distance, with the exponent clamped to 6 bits. The first radix digit then has
  /// 32 bins per doubling, so even a flat row has few collisions.
  [[nodiscard]] __device__ unsigned rank(float logit) const {
    const unsigned least = __float_as_uint(0x1p-32F);
    return min(max(__float_as_uint(fabsf(peak - logit - depth)), least) - least, kLastRank);
  }
  [[nodiscard]] __device__ Key key(int index, float logit) const {
    return Key{rank(logit)} << kIndexBits | static_cast<unsigned>(index);
  }
  [[nodiscard]] __device__ bool keeps(int index, float logit) const {
    return key(index, logit) <= last;
  }
};

/// Replaces a row by the list of its kept tokens, at most kRowThreads of them. That renumbers them,
/// so the order is reset to keep all.
__device__ inline void shortlist(Tokens& tokens, Order& order) {
  __shared__ alignas(16) int ids[kRowThreads];
  __shared__ alignas(16) float logits[kRowThreads];
  __shared__ int count;
  __syncthreads();
  ids[threadIdx.x] = INT_MAX;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const auto last_rank = static_cast<unsigned>(order.last >> Order::kIndexBits);
  tokens.for_each([&](int index, float logit) {
    if (order.rank(logit) <= last_rank && order.keeps(index, logit))
      ids[atomicAdd(&count, 1)] = index;
  });
  __syncthreads();

  const int size = count;
  const int own = ids[threadIdx.x];
  const float logit = own != INT_MAX ? tokens.logits[own] : 0;
  int place = 0;
  for (int n = 0; n < size && own != INT_MAX; n += 4) {
    const int4 others = *reinterpret_cast<const int4*>(ids + n);
    place += (others.x < own) + (others.y < own) + (others.z < own) + (others.w < own);
  }
  __syncthreads();
  if (own != INT_MAX) {
    ids[place] = own;
    logits[place] = logit;
  }
  __syncthreads();
  tokens = {logits, size, ids};
  order.last = Order::kAll;
}

struct Counting {
  __device__ unsigned operator()(float /*logit*/) const { return 1; }
};

/// The histogram of one radix digit, and the bin that the block selected.
struct Histogram {
  static constexpr int kBins = 1 << Order::kDigitBits;

  struct Choice {
    unsigned bin;
    unsigned amount_before;
    unsigned count_before;
    unsigned count;
  };

  unsigned amounts[kBins];
  unsigned counts[kBins];
  Choice choice;
};

__device__ inline Histogram& shared_histogram() {
  __shared__ Histogram histogram;
  return histogram;
}

/// Keeps the fewest tokens whose `amount(logit)` adds up to `goal(total of the tokens kept so
/// far)`. Each pass fixes one radix digit of the last key. Once few enough tokens remain they are
/// compacted into a list, and later passes are almost free.
template <class Amount, class Goal>
__device__ void narrow(Tokens& tokens, Order& order, const Amount& amount, const Goal& goal) {
  constexpr bool kCounting = std::is_same_v<Amount, Counting>;
  constexpr int kBits = Order::kDigitBits;
  constexpr int kTop = Order::kRankBits + Order::kIndexBits - kBits;
  static_assert(Histogram::kBins == 2 * kRowThreads);
  Histogram& histogram = shared_histogram();
  const unsigned* amounts = kCounting ? histogram.counts : histogram.amounts;
  const unsigned bin = 2 * threadIdx.x;

  unsigned wanted = 0;
  unsigned amount_before = 0;
  unsigned count_before = 0;
  Key first = 0;  // The keys still in question run from here to order.last.
  for (int shift = kTop; shift >= 0; shift -= kBits) {
    __syncthreads();
    for (const unsigned n : {bin, bin + 1}) histogram.amounts[n] = histogram.counts[n] = 0;
    __syncthreads();
    const auto first_rank = static_cast<unsigned>(first >> Order::kIndexBits);
    const auto ranks = static_cast<unsigned>(order.last >> Order::kIndexBits) - first_rank;
    tokens.for_each([&](int index, float logit) {
      if (order.rank(logit) - first_rank > ranks) return;
      const Key key = order.key(index, logit);
      if (key < first || key > order.last) return;
      const unsigned digit = static_cast<unsigned>(key >> shift) % Histogram::kBins;
      atomicAdd(&histogram.counts[digit], 1);
      if constexpr (!kCounting) {
        if (const unsigned some = amount(logit)) atomicAdd(&histogram.amounts[digit], some);
      }
    });
    __syncthreads();

    const Prefix counted = block_prefix(histogram.counts[bin] + histogram.counts[bin + 1]);
    const Prefix summed = kCounting ? counted : block_prefix(amounts[bin] + amounts[bin + 1]);
    if (wanted == 0) wanted = max(1U, goal(summed.total));
    const unsigned needed = wanted - amount_before;
    if (needed > summed.total) {
      if (tokens.ids == nullptr && counted.total <= kRowThreads) shortlist(tokens, order);
      return;
    }
    if (summed.before < needed && needed - summed.before <= amounts[bin] + amounts[bin + 1]) {
      const bool second = needed - summed.before > amounts[bin];
      histogram.choice = {bin + second, summed.before + (second ? amounts[bin] : 0),
                          counted.before + (second ? histogram.counts[bin] : 0),
                          histogram.counts[bin + second]};
    }
    __syncthreads();
    const Histogram::Choice choice = histogram.choice;
    first |= Key{choice.bin} << shift;
    order.last = min(order.last, first + (Key{1} << shift) - 1);
    amount_before += choice.amount_before;
    count_before += choice.count_before;

    const bool settled = choice.count == 1 || (kCounting && count_before + choice.count == wanted);
    if (tokens.ids == nullptr && count_before + choice.count <= kRowThreads) {
      shortlist(tokens, order);
      if (shift < Order::kIndexBits) {  // The indices were renumbered, so restart.
        first = amount_before = count_before = 0;
        shift = kTop + kBits;
      } else {
        order.last = first + (Key{1} << shift) - 1;
      }
    }
    if (settled) return;
  }
}

}  // namespace godwit::cuda
