#include "backend/plain_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace godwit::test {

std::vector<double> plain_softmax(std::span<const float> logits, double temperature) {
  const double peak = std::ranges::max(logits);
  std::vector<double> p;
  for (const float logit : logits) p.push_back(std::exp((logit - peak) / temperature));
  const double total = std::accumulate(p.begin(), p.end(), 0.0);
  for (double& share : p) share /= total;
  return p;
}

std::vector<TokenId> plain_order(std::span<const float> logits) {
  std::vector<TokenId> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](TokenId a, TokenId b) { return logits[a] > logits[b]; });
  return order;
}

std::vector<double> plain_shares(std::span<const float> logits, const Sampler& sampler) {
  const bool last = sampler.temperature_last;
  const std::vector<double> p = plain_softmax(logits, last ? 1 : sampler.temperature);
  std::vector<TokenId> kept = plain_order(logits);
  if (sampler.typical) {
    double entropy = 0;
    for (const double share : p) entropy -= share > 0 ? share * std::log(share) : 0;
    std::ranges::stable_sort(kept, {},
                             [&](TokenId id) { return std::abs(-std::log(p[id]) - entropy); });
  }
  if (sampler.top_k > 0 && sampler.top_k < std::ssize(kept)) kept.resize(sampler.top_k);

  double left = 0;
  for (const TokenId id : kept) left += p[id];
  std::size_t count = 1;
  for (double before = p[kept[0]]; count < kept.size(); before += p[kept[count++]]) {
    const bool held = last ? before > sampler.top_p : before >= sampler.top_p * left;
    if (sampler.top_p < 1 && held) break;
    if (-std::log2(p[kept[count - 1]]) > sampler.most_surprise) break;
  }
  kept.resize(count);

  double best = 0;
  for (const TokenId id : kept) best = std::max(best, p[id]);
  std::vector<float> survivors(logits.size(), -INFINITY);
  for (const TokenId id : kept) {
    if (p[id] >= sampler.min_p * best) survivors[id] = logits[id];
  }
  return plain_softmax(survivors, sampler.temperature);
}

}  // namespace godwit::test
