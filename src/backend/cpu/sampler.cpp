#include "backend/cpu/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace godwit::cpu {

void softmax(const Kernels& kernels, std::span<const float> logits, float* out) {
  const auto size = static_cast<int>(logits.size());
  kernels.exponentiate(logits.data(), kernels.peak(logits.data(), size), 1, out, size);
  const auto scale = static_cast<float>(1 / std::reduce(out, out + size, 0.0, std::plus<double>()));
  for (int i = 0; i < size; ++i) out[i] *= scale;
}

float RowSampler::threshold(const Sampler& sampler) {
  const bool by_count = sampler.top_k > 0 && sampler.top_k < std::ssize(weights_);
  if (!by_count && sampler.top_p >= 1) return 0;

  candidates_ = weights_;
  auto begin = candidates_.begin();
  auto end = candidates_.end();
  if (by_count) {
    std::nth_element(begin, begin + sampler.top_k - 1, end, std::greater<>());
    const float last = begin[sampler.top_k - 1];
    if (sampler.top_p >= 1) return last;
    end =
        std::partition(begin + sampler.top_k, end, [last](float weight) { return weight == last; });
  }

  // Halve the range that holds the last token needed; all before it are kept.
  double needed = sampler.top_p * std::accumulate(begin, end, 0.0);
  while (end - begin > 1) {
    const auto middle = begin + (end - begin) / 2;
    std::nth_element(begin, middle, end, std::greater<>());
    const double upper = std::accumulate(begin, middle, 0.0);
    if (upper >= needed) {
      end = middle;
    } else {
      needed -= upper;
      begin = middle;
    }
  }
  return *begin;
}

TokenId RowSampler::draw(const Kernels& kernels, std::span<const float> logits,
                         const Sampler& sampler) {
  const auto size = static_cast<int>(logits.size());
  const float peak = kernels.peak(logits.data(), size);
  if (!std::isfinite(peak)) return kNoToken;
  if (sampler.temperature == 0) {
    return static_cast<TokenId>(std::ranges::find(logits, peak) - logits.begin());
  }

  weights_.resize(size);
  const float scale = std::min(1 / sampler.temperature, std::numeric_limits<float>::max());
  kernels.exponentiate(logits.data(), peak, scale, weights_.data(), size);
  const float least = threshold(sampler);
  double total = 0;
  for (float& weight : weights_) {
    if (weight < least) weight = 0;
    total += weight;
  }

  // The same additions again reach `total`, which is above the target.
  const double target = sampler.uniform * total;
  TokenId token = 0;
  for (double sum = weights_[0]; sum <= target;) sum += weights_[++token];
  return token;
}

}  // namespace godwit::cpu
