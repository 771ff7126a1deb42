#include <cfloat>

#include "backend/cuda/kernels/common.cuh"
#include "backend/cuda/kernels/sample.hpp"

// Sampling and softmax, with a block for each row. Nothing is sorted: top-k and top-p are
// thresholds found by histograms, whose sums are integers and so do not depend on timing.

namespace godwit::cuda {
namespace {

constexpr int kThreads = 1024;

/// Calls `visit(id, logit)` for this thread's share of a row, in rising order of id.
template <class Visit>
__device__ void for_logits(const float* row, int size, const Visit& visit) {
#pragma unroll 8
  for (int id = threadIdx.x * 4; id < size; id += kThreads * 4) {
    const Quad logits = load<4>(row + id);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (id + i < size) visit(id + i, logits[i]);
    }
  }
}

struct Best {
  float logit = -INFINITY;
  int id = kNoToken;
};

__device__ Best warp_best(Best best) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    const float logit = __shfl_xor_sync(kAllLanes, best.logit, distance);
    const int id = __shfl_xor_sync(kAllLanes, best.id, distance);
    if (logit > best.logit || (logit == best.logit && id < best.id)) best = {logit, id};
  }
  return best;
}

/// The first of the largest logits, with the id kNoToken if there is none to draw.
__device__ Best find_best(const float* row, int size) {
  __shared__ float logits[kWarp];
  __shared__ int ids[kWarp];
  Best best;
  bool finite = true;
  for_logits(row, size, [&](int id, float logit) {
    finite &= logit < INFINITY;
    if (logit > best.logit) best = {logit, id};
  });
  best = warp_best(best);
  if (threadIdx.x % kWarp == 0) {
    logits[threadIdx.x / kWarp] = best.logit;
    ids[threadIdx.x / kWarp] = best.id;
  }
  if (__syncthreads_and(finite) == 0) return {NAN, kNoToken};
  return warp_best({logits[threadIdx.x % kWarp], ids[threadIdx.x % kWarp]});
}

struct Prefix {
  unsigned before;  ///< The sum over the threads before this one.
  unsigned total;
};

__device__ Prefix block_prefix(unsigned value) {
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

/// A row of logits at a temperature, in integers.
struct Distribution {
  static constexpr int kDigitBits = 10;
  static constexpr int kRankBits = 3 * kDigitBits;
  /// The rank of a token more than 32 nats below the best, whose mass is zero.
  static constexpr unsigned kFar = 1U << kRankBits;

  const float* row;
  int size;
  float peak;
  float scale;
  float mass_of_best = 0;

  [[nodiscard]] __device__ float weight(float logit) const {
    return __expf((logit - peak) * scale);
  }
  /// Grows with the distance from the best logit. Being linear, it spreads a row over many bins.
  [[nodiscard]] __device__ unsigned rank(float logit) const {
    return static_cast<unsigned>(fminf((peak - logit) * scale, 32) * (kFar / 32));
  }
  /// The probability, in units of 2^-31.
  [[nodiscard]] __device__ unsigned mass(float logit) const {
    return __float2uint_rn(weight(logit) * mass_of_best);
  }
};

/// Narrows `limit`, below which tokens are kept, to the least at which their `amount(logit)` adds
/// up to `goal(their total)`. Each pass over the row fixes one digit.
template <class Amount, class Goal>
__device__ unsigned narrow(const Distribution& logits, unsigned limit, const Amount& amount,
                           const Goal& goal) {
  constexpr int kBits = Distribution::kDigitBits;
  static_assert(kThreads == 1 << kBits);
  __shared__ unsigned bins[kThreads];
  __shared__ unsigned chosen[2];
  unsigned digits = 0;
  unsigned needed = 0;
  for (int shift = Distribution::kRankBits - kBits; shift >= 0; shift -= kBits) {
    bins[threadIdx.x] = 0;
    __syncthreads();
    for_logits(logits.row, logits.size, [&](int, float logit) {
      const unsigned rank = logits.rank(logit);
      if (rank >= limit || rank >> (shift + kBits) != digits) return;
      if (const unsigned some = amount(logit)) atomicAdd(&bins[(rank >> shift) % kThreads], some);
    });
    __syncthreads();
    const unsigned own = bins[threadIdx.x];
    const Prefix prefix = block_prefix(own);
    if (needed == 0) needed = max(1U, goal(prefix.total));
    if (needed > prefix.total) return limit;
    if (prefix.before < needed && needed <= prefix.before + own) {
      chosen[0] = threadIdx.x;
      chosen[1] = needed - prefix.before;
    }
    __syncthreads();
    digits = digits << kBits | chosen[0];
    needed = chosen[1];
  }
  return digits + 1;
}

__global__ void __launch_bounds__(kThreads)
    sample_kernel(Rows all_logits, const Draw* draws, TokenId* sampled, TokenId* tokens) {
  __shared__ alignas(Draw) unsigned shared_draw[sizeof(Draw) / sizeof(unsigned)];
  await_inputs();
  // The draws are in host memory, so each is fetched once.
  if (threadIdx.x < sizeof(Draw) / sizeof(unsigned)) {
    shared_draw[threadIdx.x] = reinterpret_cast<const unsigned*>(draws + blockIdx.x)[threadIdx.x];
  }
  __syncthreads();
  Draw draw;
  memcpy(&draw, shared_draw, sizeof draw);
  const Sampler sampler = draw.sampler;
  const auto choose = [&](TokenId token) { sampled[draw.slot] = tokens[blockIdx.x] = token; };

  const float* row = at<float>(all_logits, draw.output);
  const int size = all_logits.width;
  const Best best = find_best(row, size);
  if (sampler.temperature == 0 || best.id == kNoToken) {
    if (threadIdx.x == 0) choose(best.id);
    return;
  }

  Distribution logits{row, size, best.logit, fminf(1 / sampler.temperature, FLT_MAX)};
  float weights = 0;
  for_logits(row, size, [&](int, float logit) { weights += logits.weight(logit); });
  logits.mass_of_best = 0x1p31F / block_sum(weights);

  unsigned limit = Distribution::kFar;
  if (sampler.top_k > 0 && sampler.top_k < size) {
    limit = narrow(
        logits, limit, [](float) { return 1U; },
        [&](unsigned) { return static_cast<unsigned>(sampler.top_k); });
  }
  if (sampler.top_p < 1) {
    limit = narrow(
        logits, limit, [&](float logit) { return logits.mass(logit); },
        [&](unsigned total) {
          return __double2uint_ru(static_cast<double>(sampler.top_p) * total);
        });
  }

  // Each thread adds up a stretch of ids, and the one whose stretch holds the target walks it.
  const auto kept = [&](int id) { return logits.rank(row[id]) < limit ? logits.mass(row[id]) : 0; };
  const int stretch = (size + kThreads - 1) / kThreads;
  const int first = threadIdx.x * stretch;
  unsigned own = 0;
  for (int id = first; id < min(size, first + stretch); ++id) own += kept(id);
  const Prefix prefix = block_prefix(own);
  const unsigned target = __double2uint_rd(static_cast<double>(sampler.uniform) * prefix.total);
  if (target < prefix.before || target >= prefix.before + own) return;
  int id = first;
  for (unsigned sum = prefix.before + kept(id); sum <= target;) sum += kept(++id);
  choose(id);
}

__global__ void __launch_bounds__(kThreads) softmax_kernel(Rows logits, float* out) {
  await_inputs();
  const float* row = at<float>(logits, blockIdx.x);
  const float peak = find_best(row, logits.width).logit;
  float sum = 0;
  for_logits(row, logits.width, [&](int, float logit) { sum += expf(logit - peak); });
  const float scale = 1 / block_sum(sum);
  out += std::int64_t{blockIdx.x} * logits.width;
  for (int id = threadIdx.x; id < logits.width; id += kThreads)
    out[id] = expf(row[id] - peak) * scale;
}

}  // namespace

void sample(Queue queue, Rows logits, const Draw* draws, int count, TokenId* sampled,
            TokenId* tokens) {
  launch(queue, sample_kernel, count, kThreads, logits, draws, sampled, tokens);
}

void softmax(Queue queue, Rows logits, int rows, float* out) {
  launch(queue, softmax_kernel, rows, kThreads, logits, out);
}

}  // namespace godwit::cuda
