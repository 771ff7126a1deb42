#include "backend/cpu/sampler.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <string_view>

namespace godwit::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kBlock = 128;
constexpr int kBins = 4096;

/// 128 bins for each doubling of a distance, from 2^-20 on.
std::uint16_t bin_of(float distance) {
  constexpr int kFirst = std::bit_cast<int>(0x1p-20F) >> 16;
  const auto bin = static_cast<std::int16_t>((std::bit_cast<int>(distance) >> 16) - kFirst);
  return std::min<std::int16_t>(std::max<std::int16_t>(bin, 0), kBins - 1);
}

float inverse(float temperature) {
  return std::min(1 / temperature, std::numeric_limits<float>::max());
}

/// Calls `visit(index)` for the few bins that equal `bin`. memchr is far quicker than a loop.
void for_matches(std::span<const std::uint16_t> bins, std::uint16_t bin, const auto& visit) {
  const std::string_view bytes(reinterpret_cast<const char*>(bins.data()), bins.size_bytes());
  const auto low = static_cast<char>(bin);
  for (std::size_t at = bytes.find(low); at != std::string_view::npos;
       at = bytes.find(low, (at | 1) + 1)) {
    if (bins[at / 2] == bin) visit(static_cast<int>(at / 2));
  }
}

/// Sets `results` to `reduce(values, count)` of each block.
void reduce_blocks(std::span<const float> values, float (*reduce)(const float*, int),
                   std::vector<float>& results) {
  const auto size = static_cast<int>(values.size());
  results.resize(ceil_div(size, kBlock));
  for (int first = 0; first < size; first += kBlock)
    results[first / kBlock] = reduce(&values[first], std::min(kBlock, size - first));
}

}  // namespace

void softmax(const Kernels& kernels, std::span<const float> logits, float* out) {
  const auto size = static_cast<int>(logits.size());
  kernels.exponentiate(logits.data(), kernels.peak(logits.data(), size), 1, out, size);
  const auto scale = static_cast<float>(1 / std::reduce(out, out + size, 0.0, std::plus<double>()));
  for (int i = 0; i < size; ++i) out[i] *= scale;
}

std::span<const float> RowSampler::adjust(std::span<const float> logits, const Readout& readout,
                                          const SampleRequest& request) {
  if (request.adjustments == 0 && request.mask < 0) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, amount, repetition] :
       std::span(readout.adjustments).subspan(request.first_adjustment, request.adjustments)) {
    float& logit = adjusted_[token];
    logit = (logit > 0 ? logit / repetition : logit * repetition) + amount;
  }
  if (request.mask < 0) return adjusted_;

  const TokenMask& mask = *readout.masks[request.mask];
  adjusted_.resize(round_up(logits.size(), 32));
  for (std::size_t word = 0; word < adjusted_.size() / 32; ++word) {
    float* values = &adjusted_[word * 32];
    if (word >= mask.size() || mask[word] == 0) {
      std::fill_n(values, 32, -kInfinity);
      continue;
    }
    for (std::uint32_t banned = ~mask[word]; banned != 0; banned &= banned - 1)
      values[std::countr_zero(banned)] = -kInfinity;
  }
  return std::span(adjusted_).first(logits.size());
}

float RowSampler::start(std::span<const float> logits) {
  logits_ = logits;
  ids_.clear();
  reduce_blocks(logits, kernels_->peak, block_peaks_);
  return kernels_->peak(block_peaks_.data(), static_cast<int>(block_peaks_.size()));
}

float RowSampler::bound_for(int count) {
  if (count > std::ssize(block_peaks_)) return -kInfinity;
  block_values_ = block_peaks_;
  std::ranges::nth_element(block_values_, block_values_.begin() + count - 1, std::greater<>());
  return block_values_[count - 1];
}

void RowSampler::shortlist(float bound) {
  if (bound == -kInfinity) return;
  listed_logits_.clear();
  const auto size = static_cast<int>(logits_.size());
  for (int first = 0; first < size; first += kBlock) {
    if (block_peaks_[first / kBlock] < bound) continue;
    for (TokenId token = first; token < std::min(size, first + kBlock); ++token) {
      if (logits_[token] < bound) continue;
      ids_.push_back(token);
      listed_logits_.push_back(logits_[token]);
    }
  }
  logits_ = listed_logits_;
}

double RowSampler::weigh(float peak, float scale) {
  if (weights_.size() < logits_.size()) weights_.resize(logits_.size());
  kernels_->exponentiate(logits_.data(), peak, scale, weights_.data(),
                         static_cast<int>(logits_.size()));
  return sum_weights();
}

double RowSampler::sum_weights() {
  reduce_blocks({weights_.data(), logits_.size()}, kernels_->sum, block_values_);
  return std::accumulate(block_values_.begin(), block_values_.end(), 0.0);
}

float RowSampler::mean_depth(float peak, double total) const {
  const auto below = [peak](float weight, float logit) {
    return static_cast<double>(weight * std::min(peak - logit, std::numeric_limits<float>::max()));
  };
  const double sum = std::transform_reduce(weights_.data(), weights_.data() + logits_.size(),
                                           logits_.data(), 0.0, std::plus<>(), below);
  return static_cast<float>(sum / total);
}

void RowSampler::measure_from(float peak, float depth) {
  const std::size_t size = logits_.size();
  distances_.resize(std::max(distances_.size(), size));
  bins_.resize(distances_.size());
  for (std::size_t i = 0; i < size; ++i) {
    distances_[i] = std::abs(peak - logits_[i] - depth);
    bins_[i] = bin_of(distances_[i]);
  }
}

template <class Amount, class Enough>
RowSampler::Rank RowSampler::select(const Amount& amount, const Enough& enough) {
  const auto size = static_cast<int>(logits_.size());
  double before = 0;
  boundary_.clear();
  if (size <= kBins / 8) {
    for (int i = 0; i < size; ++i) boundary_.push_back({distances_[i], i});
  } else {
    histogram_.assign(kBins, 0);
    for (int i = 0; i < size; ++i) histogram_[bins_[i]] += amount(i);
    int bin = 0;
    for (; bin < kBins && !enough(before + histogram_[bin]); ++bin) before += histogram_[bin];
    for_matches(std::span(bins_).first(size), static_cast<std::uint16_t>(bin),
                [&](int i) { boundary_.push_back({distances_[i], i}); });
    if (boundary_.empty()) return {kInfinity, size};
  }

  // Quickselect: halve the range that holds the last candidate needed. All before it are kept.
  auto begin = boundary_.begin();
  for (auto end = boundary_.end(); end - begin > 1;) {
    const auto middle = begin + (end - begin) / 2;
    std::nth_element(begin, middle, end);
    const double sum = std::accumulate(
        begin, middle, before, [&](double some, Rank rank) { return some + amount(rank.index); });
    if (enough(sum)) {
      end = middle;
    } else {
      before = sum;
      begin = middle;
    }
  }
  return *begin;
}

RowSampler::Rank RowSampler::nth(int count) {
  return select([](int) { return 1; }, [count](double sum) { return sum >= count; });
}

RowSampler::Rank RowSampler::first_beyond(float distance) const {
  Rank first{kInfinity, static_cast<int>(logits_.size())};
  for (int i = 0; i < std::ssize(logits_); ++i) {
    if (distances_[i] > distance && distances_[i] < first.distance) first = {distances_[i], i};
  }
  return first;
}

void RowSampler::drop_after(Rank last) {
  const auto size = static_cast<int>(logits_.size());
  for (int i = 0; i < size; ++i) {
    // Non-negative floats order as their bits do, and integers let this loop vectorise.
    const int limit = std::bit_cast<int>(last.distance) + static_cast<int>(i <= last.index);
    const int kept = -static_cast<int>(std::bit_cast<int>(distances_[i]) < limit);
    weights_[i] = std::bit_cast<float>(std::bit_cast<int>(weights_[i]) & kept);
  }
}

Sampled RowSampler::pick(float uniform) {
  const double total = sum_weights();
  // This repeats the additions that gave the total, which exceeds the target, so it ends.
  const double target = uniform * total;
  double sum = 0;
  int block = 0;
  while (sum + block_values_[block] <= target) sum += block_values_[block++];
  // Sums round differently within the block, so its last token takes any remainder.
  int chosen = 0;
  const int end = std::min(static_cast<int>(logits_.size()), (block + 1) * kBlock);
  for (int i = block * kBlock; i < end && sum <= target; ++i) {
    if (weights_[i] > 0) chosen = i;
    sum += weights_[i];
  }
  return {id(chosen), static_cast<float>(weights_[chosen] / total)};
}

Sampled RowSampler::sample(std::span<const float> logits, const Sampler& settings) {
  const Sampler sampler = settings.simplified();
  const float peak = start(logits);
  if (!std::isfinite(peak)) return {};
  if (sampler.temperature == 0) {
    const auto block = std::ranges::find(block_peaks_, peak) - block_peaks_.begin();
    const auto best = std::find(logits.begin() + block * kBlock, logits.end(), peak);
    return {static_cast<TokenId>(best - logits.begin()), 1};
  }

  const float final_scale = inverse(sampler.temperature);
  const float scale = sampler.temperature_last ? 1 : final_scale;
  const bool by_count = sampler.top_k > 0 && sampler.top_k < std::ssize(logits);
  const bool by_mass = sampler.top_p < 1;
  const bool by_surprise = sampler.most_surprise < kInfinity;
  const bool listed = by_count && !sampler.typical;

  double total = !listed || (by_mass && sampler.temperature_last) ? weigh(peak, scale) : 0;
  if (listed) {
    // A mask may leave fewer than top_k tokens, and the banned ones need no ranking.
    if (sampler.top_k <= std::ssize(block_peaks_))
      shortlist(std::max(bound_for(sampler.top_k), std::numeric_limits<float>::lowest()));
    weigh(peak, scale);
  }

  Rank last{kInfinity, static_cast<int>(logits_.size())};
  const auto cut = [&](Rank rank) { drop_after(last = std::min(last, rank)); };
  const bool ordered = by_count || by_mass || by_surprise;
  if (ordered) measure_from(peak, sampler.typical ? mean_depth(peak, total) : 0);
  if (by_count) cut(nth(sampler.top_k));
  if (by_mass) {
    if (by_count && !sampler.temperature_last) total = sum_weights();
    const double needed = sampler.top_p * total;
    const double least = sampler.temperature_last ? std::nextafter(needed, kInfinity) : needed;
    cut(select([&](int i) { return weights_[i]; }, [least](double sum) { return sum >= least; }));
  }
  if (by_surprise) {
    const double nats = sampler.most_surprise * std::numbers::ln2 - std::log(total);
    cut(first_beyond(static_cast<float>(nats / scale)));
  }

  float best = peak;
  if (sampler.typical && ordered) {
    best = -kInfinity;
    for (int i = 0; i < std::ssize(logits_); ++i) {
      if (logits_[i] > best && Rank{distances_[i], i} <= last) best = logits_[i];
    }
  }
  if (final_scale != scale || best != peak) {
    weigh(best, final_scale);
    if (ordered) drop_after(last);
  }
  if (sampler.min_p > 0) {
    const float floor = best + std::log(sampler.min_p) / scale;
    for (std::size_t i = 0; i < logits_.size(); ++i) {
      const float weight = weights_[i];
      weights_[i] = logits_[i] < floor ? 0 : weight;
    }
  }
  return pick(sampler.uniform);
}

float RowSampler::query_log_probs(std::span<const float> logits, TokenId token,
                                  std::span<Alternative> likeliest) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const float peak = start(logits);
  if (!std::isfinite(peak)) {
    for (TokenId n = 0; n < std::ssize(likeliest); ++n) likeliest[n] = {n, kNan};
    return kNan;
  }
  const auto log_total = static_cast<float>(std::log(weigh(peak, 1)));
  if (!likeliest.empty()) {
    shortlist(bound_for(static_cast<int>(likeliest.size())));
    boundary_.clear();
    for (int i = 0; i < std::ssize(logits_); ++i) boundary_.push_back({peak - logits_[i], i});
    std::ranges::partial_sort(boundary_, boundary_.begin() + std::ssize(likeliest));
    for (std::size_t n = 0; n < likeliest.size(); ++n)
      likeliest[n] = {id(boundary_[n].index), -boundary_[n].distance - log_total};
  }
  return token == kNoToken ? kNan : logits[token] - peak - log_total;
}

}  // namespace godwit::cpu
