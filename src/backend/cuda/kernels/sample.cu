#include <cfloat>

#include "backend/cuda/kernels/sample.hpp"
#include "backend/cuda/kernels/select.cuh"

// Sampling, log-probability queries and scores. Except when greedy, a block takes a whole row.

namespace godwit::cuda {
namespace {

__device__ Tokens row_of(const LogitRows& rows, int row) {
  return {row < rows.output_count ? at<float>(rows.outputs, row)
                                  : at<float>(rows.supplied, row - rows.output_count),
          rows.width};
}

/// Broadcasts a value from pinned memory to every thread, with one read over PCIe.
template <class T>
__device__ T fetch_once(const T* from) {
  __shared__ unsigned words[sizeof(T) / sizeof(unsigned)];
  __syncthreads();
  if (threadIdx.x < sizeof(T) / sizeof(unsigned))
    words[threadIdx.x] = reinterpret_cast<const unsigned*>(from)[threadIdx.x];
  __syncthreads();
  T value;
  memcpy(&value, words, sizeof value);
  return value;
}

/// The argmax, with ties going to the lowest id. NaN counts as +infinity.
struct Best {
  float logit = -INFINITY;
  int id = 0;

  __device__ void take(int index, float value) {
    value = fminf(value, INFINITY);
    if (value > logit) *this = {value, index};
  }
  [[nodiscard]] __device__ TokenId token() const { return isfinite(logit) ? id : kNoToken; }

  /// An integer key that is larger for the better candidate.
  [[nodiscard]] __device__ Key packed() const {
    const unsigned bits = __float_as_uint(logit + 0.0F);  // Makes -0 equal to 0.
    return Key{bits >> 31 != 0 ? ~bits : bits | 1U << 31} << 32 | ~static_cast<unsigned>(id);
  }
  __device__ static Best unpacked(Key key) {
    const auto bits = static_cast<unsigned>(key >> 32);
    return {__uint_as_float(bits >> 31 != 0 ? bits ^ 1U << 31 : ~bits), ~static_cast<int>(key)};
  }
};

__device__ Best find_best(const Tokens& row) {
  Best best;
  row.for_each([&](int index, float logit) { best.take(index, logit); });
  return Best::unpacked(block_max(best.packed()));
}

/// Unnormalised probabilities at a temperature.
struct Weights {
  float peak;
  float scale;

  __device__ float operator()(float logit) const { return __expf((logit - peak) * scale); }
};

__device__ float total_weight(const Tokens& row, Weights weights) {
  float sum = 0;
  row.for_each([&](int, float logit) { sum += weights(logit); });
  return block_sum(sum);
}

/// A probability in units of 2^-31.
struct Masses {
  Weights weights;
  float unit;

  __device__ Masses(Weights of, float total) : weights(of), unit(0x1p31F / total) {}
  __device__ unsigned operator()(float logit) const {
    return __float2uint_rn(weights(logit) * unit);
  }
};

/// The tokens that a sampler has kept so far.
struct Kept {
  Tokens tokens;
  Order order;
  float floor = -INFINITY;

  [[nodiscard]] __device__ bool has(int index, float logit) const {
    return logit >= floor && order.keeps(index, logit);
  }
  [[nodiscard]] __device__ float total(Weights weights) const {
    float sum = 0;
    tokens.for_each([&](int index, float logit) { sum += has(index, logit) ? weights(logit) : 0; });
    return block_sum(sum);
  }
  [[nodiscard]] __device__ float peak() const {
    float best = -INFINITY;
    tokens.for_each(
        [&](int index, float logit) { best = has(index, logit) ? fmaxf(best, logit) : best; });
    return block_max(best);
  }
};

/// The distance below the peak of the logit whose surprise equals the entropy.
__device__ float mean_depth(const Tokens& row, Weights weights, float total) {
  float below = 0;
  row.for_each(
      [&](int, float logit) { below += weights(logit) * fminf(weights.peak - logit, FLT_MAX); });
  return block_sum(below) / total;
}

/// Keeps the tokens within a distance of the peak, and the next one.
__device__ void keep_through(Kept& kept, float distance) {
  Key next = Order::kAllFinite;
  kept.tokens.for_each([&](int index, float logit) {
    if (kept.order.peak - logit > distance) next = min(next, kept.order.key(index, logit));
  });
  kept.order.last = ~block_max(~next);
}

__device__ Kept truncate(const Tokens& row, const Sampler& sampler, Weights weights) {
  const bool by_count = sampler.top_k > 0 && sampler.top_k < row.size;
  const bool by_mass = sampler.top_p < 1;
  const bool by_surprise = sampler.most_surprise < INFINITY;
  const bool of_all = !by_count || sampler.temperature_last;
  const float total =
      sampler.typical || by_surprise || (by_mass && of_all) ? total_weight(row, weights) : 0;

  Kept kept{
      row,
      {weights.peak, sampler.typical ? mean_depth(row, weights, total) : 0, Order::kAllFinite}};
  if (by_count) {
    narrow(kept.tokens, kept.order, Counting{},
           [&](unsigned) { return static_cast<unsigned>(sampler.top_k); });
  }
  if (by_mass) {
    const Masses masses(weights, of_all ? total : kept.total(weights));
    narrow(kept.tokens, kept.order, masses, [&](unsigned left) {
      const double share = sampler.top_p;
      return sampler.temperature_last ? __double2uint_rd(share * 0x1p31) + 1
                                      : __double2uint_ru(share * left);
    });
  }
  if (by_surprise)
    keep_through(kept, (sampler.most_surprise * logf(2) - logf(total)) / weights.scale);
  return kept;
}

/// Calls `choose(token, share)` in one thread.
template <class Choose>
__device__ void pick(const Kept& kept, Weights weights, float uniform, const Choose& choose) {
  __shared__ unsigned chosen_warp;
  __shared__ unsigned mass_before;
  const Tokens& tokens = kept.tokens;
  const float total = kept.total(weights);
  const Masses masses(weights, total);
  const auto mass = [&](int index, float logit) {
    return kept.has(index, logit) ? masses(logit) : 0;
  };

  // Find the warp whose span holds the target, and then search that span with the whole block.
  unsigned own = 0;
  tokens.for_each([&](int index, float logit) { own += mass(index, logit); });
  const Prefix spans = block_prefix(own);
  const unsigned target = __double2uint_rd(static_cast<double>(uniform) * spans.total);
  const unsigned span_mass = warp_sum(own);
  if (threadIdx.x % kWarp == 0 && target >= spans.before && target - spans.before < span_mass) {
    chosen_warp = threadIdx.x / kWarp;
    mass_before = spans.before;
  }
  __syncthreads();

  const int stretch = (tokens.span() + kRowThreads - 1) / kRowThreads;
  const int start = chosen_warp * tokens.span();
  const int first = start + threadIdx.x * stretch;
  const int end = min(first + stretch, min(tokens.size, start + tokens.span()));
  own = 0;
  for (int index = first; index < end; ++index) own += mass(index, tokens.logits[index]);
  unsigned sum = mass_before + block_prefix(own).before;
  for (int index = first; index < end && sum <= target; ++index) {
    const float logit = tokens.logits[index];
    sum += mass(index, logit);
    if (sum > target) choose(tokens.id(index), weights(logit) / total);
  }
}

__device__ Tokens adjusted(const Tokens& row, const SampleRequest& request,
                           const SampleArgs& args) {
  if (request.adjustments == 0 && request.mask < 0) return row;
  float* copy = at<float>(args.scratch, blockIdx.x);
  const Adjustment* adjustments = args.adjustments + request.first_adjustment;
  // Fetched early, so that copying the row hides the PCIe latency.
  Adjustment adjustment =
      threadIdx.x < request.adjustments ? adjustments[threadIdx.x] : Adjustment{};

  // A warp takes 32 words of the mask, and their 1,024 logits.
  const int lane = threadIdx.x % kWarp;
  const int words = args.scratch.stride / 32;
  for (int first = threadIdx.x - lane; first < words; first += kRowThreads) {
    const unsigned word = request.mask >= 0 && first + lane < words
                              ? args.masks[std::int64_t{request.mask} * words + first + lane]
                              : ~0U;
    Quad quads[8];
#pragma unroll
    for (int n = 0; n < 8; ++n) {
      const int column = first * 32 + (n * kWarp + lane) * 4;
      if (column < row.size) quads[n] = load<4>(row.logits + column);
    }
#pragma unroll
    for (int n = 0; n < 8; ++n) {
      const int column = first * 32 + (n * kWarp + lane) * 4;
      const unsigned bits = __shfl_sync(kAllLanes, word, n * 4 + lane / 8) >> lane % 8 * 4;
      for (int i = 0; i < 4; ++i) quads[n][i] = (bits >> i & 1) != 0 ? quads[n][i] : -INFINITY;
      if (column < row.size) store(copy + column, quads[n]);
    }
  }
  __syncthreads();
  for (int n = threadIdx.x; n < request.adjustments; n += kRowThreads) {
    if (n >= kRowThreads) adjustment = adjustments[n];
    const auto [token, amount, repetition] = adjustment;
    const float logit = copy[token];
    if (logit != -INFINITY)
      copy[token] = (logit > 0 ? logit / repetition : logit * repetition) + amount;
  }
  __syncthreads();
  return {copy, row.size};
}

__device__ void record(const SampleResults& results, int request, int slot, TokenId token,
                       float share) {
  results.sampled[slot] = results.tokens[request] = token;
  results.shares[request] = token == kNoToken ? 0 : share;
}

__global__ void __launch_bounds__(kRowThreads)
    sample_kernel(const LogitRows logits, const SampleArgs args) {
  pdl_wait_and_launch();
  for (int n = blockIdx.x; n < args.count; n += gridDim.x) {
    const SampleRequest request = fetch_once(args.samples + n);
    const Sampler& sampler = request.sampler;
    const auto choose = [&](TokenId token, float share) {
      record(args.results, n, request.slot, token, share);
    };
    const Tokens row = adjusted(row_of(logits, request.output), request, args);
    const Best best = find_best(row);
    if (sampler.temperature == 0 || best.token() == kNoToken) {
      if (threadIdx.x == 0) choose(best.token(), 1);
      continue;
    }

    const float final_scale = fminf(1 / sampler.temperature, FLT_MAX);
    const float scale = sampler.temperature_last ? 1 : final_scale;
    Kept kept = truncate(row, sampler, {best.logit, scale});
    const float peak = sampler.typical ? kept.peak() : best.logit;
    if (sampler.min_p > 0) kept.floor = peak + logf(sampler.min_p) / scale;
    pick(kept, {peak, final_scale}, sampler.uniform, choose);
  }
}

constexpr int kGreedyThreads = 256;
constexpr int kGreedyQuads = 4;

/// Passed as a kernel argument, which is quicker than reading pinned memory.
struct GreedySamples {
  int rows[kMostGreedySamples];
  int slots[kMostGreedySamples];
};

/// Several blocks share a row, and the last to finish writes the token.
__global__ void __launch_bounds__(kGreedyThreads)
    greedy_kernel(const LogitRows logits, const __grid_constant__ GreedySamples samples,
                  GreedyTally* tallies, SampleResults results) {
  pdl_wait_and_launch();
  const Tokens row = row_of(logits, samples.rows[blockIdx.y]);
  const int first = (blockIdx.x * kGreedyQuads * kGreedyThreads + threadIdx.x) * 4;
  Quad quads[kGreedyQuads];
#pragma unroll
  for (int n = 0; n < kGreedyQuads; ++n) {
    const int column = first + n * kGreedyThreads * 4;
    if (column < row.size) quads[n] = load<4>(row.logits + column);
  }
  Best best;
#pragma unroll
  for (int n = 0; n < 4 * kGreedyQuads; ++n) {
    const int column = first + n / 4 * kGreedyThreads * 4 + n % 4;
    if (column < row.size) best.take(column, quads[n / 4][n % 4]);
  }
  const Key found = block_max(best.packed());
  if (threadIdx.x != 0) return;

  GreedyTally& tally = tallies[blockIdx.y];
  atomicMax(&tally.best, found);
  __threadfence();
  if (atomicInc(&tally.arrived, gridDim.x - 1) != gridDim.x - 1) return;
  __threadfence();
  record(results, blockIdx.y, samples.slots[blockIdx.y],
         Best::unpacked(atomicExch(&tally.best, 0)).token(), 1);
}

__global__ void __launch_bounds__(kRowThreads)
    log_prob_kernel(const LogitRows logits, const QueryArgs args) {
  pdl_wait_and_launch();
  const PlacedQuery placed = fetch_once(args.queries + blockIdx.x);
  const LogProbQuery& query = placed.query;
  const TokenId token =
      query.sample >= 0 && threadIdx.x == 0 ? args.tokens[query.sample] : query.token;
  Alternative* alternatives = args.alternatives + placed.first_alternative;
  const int own = threadIdx.x;

  const Tokens row = row_of(logits, query.output);
  const Best best = find_best(row);
  if (best.token() == kNoToken) {
    if (own == 0) args.log_probs[blockIdx.x] = NAN;
    if (own < query.alternatives) alternatives[own] = {own, NAN};
    return;
  }
  const float log_total = logf(total_weight(row, {best.logit, 1}));
  const auto log_prob = [&](float logit) { return logit - best.logit - log_total; };
  if (own == 0) args.log_probs[blockIdx.x] = token == kNoToken ? NAN : log_prob(row.logits[token]);
  if (query.alternatives == 0) return;

  Tokens list = row;
  Order order{best.logit, 0, Order::kAll};
  narrow(list, order, Counting{},
         [&](unsigned) { return static_cast<unsigned>(query.alternatives); });
  if (own >= list.size || !order.keeps(own, list.logits[own])) return;
  const Key key = order.key(own, list.logits[own]);
  int place = 0;
  for (int other = 0; other < list.size; ++other)
    place += order.key(other, list.logits[other]) < key;
  alternatives[place] = {list.id(own), log_prob(list.logits[own])};
}

__global__ void __launch_bounds__(kRowThreads)
    score_kernel(const LogitRows logits, const std::int32_t* rows, bool softmax, float* out) {
  pdl_wait_and_launch();
  const Tokens row = row_of(logits, fetch_once(rows + blockIdx.x));
  out += std::int64_t{blockIdx.x} * row.size;
  float peak = 0;
  float scale = 0;
  if (softmax) {
    const Best best = find_best(row);
    peak = best.token() == kNoToken ? NAN : best.logit;
    float sum = 0;
    row.for_each([&](int, float logit) { sum += expf(logit - peak); });
    scale = 1 / block_sum(sum);
  }
#pragma unroll 4
  for (int id = threadIdx.x; id < row.size; id += kRowThreads)
    out[id] = softmax ? expf(row.logits[id] - peak) * scale : row.logits[id];
}

}  // namespace

void sample_greedily(Queue queue, const LogitRows& logits, std::span<const SampleRequest> samples,
                     GreedyTally* tallies, SampleResults results) {
  GreedySamples list{};
  for (std::size_t i = 0; i < samples.size(); ++i) {
    list.rows[i] = samples[i].output;
    list.slots[i] = samples[i].slot;
  }
  const dim3 grid(ceil_div(logits.width, kGreedyQuads * kGreedyThreads * 4), samples.size());
  launch(queue, greedy_kernel, grid, kGreedyThreads, logits, list, tallies, results);
}

void load_samplers() { load_kernels(greedy_kernel, sample_kernel, log_prob_kernel, score_kernel); }

void sample(Queue queue, const LogitRows& logits, const SampleArgs& args) {
  launch(queue, sample_kernel, args.blocks, kRowThreads, logits, args);
}

void query_log_probs(Queue queue, const LogitRows& logits, const QueryArgs& args) {
  launch(queue, log_prob_kernel, args.count, kRowThreads, logits, args);
}

void score(Queue queue, const LogitRows& logits, const std::int32_t* rows, int count, Scores scores,
           float* out) {
  launch(queue, score_kernel, count, kRowThreads, logits, rows, scores == Scores::Probabilities,
         out);
}

}  // namespace godwit::cuda
