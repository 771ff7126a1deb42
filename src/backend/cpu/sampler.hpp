#pragma once

#include <compare>
#include <span>
#include <vector>

#include "backend/cpu/kernels.hpp"
#include "godwit/events.hpp"
#include "graph/sampling.hpp"

namespace godwit::cpu {

void softmax(const Kernels& kernels, std::span<const float> logits, float* out);

struct Sampled {
  TokenId token = kNoToken;
  float share = 0;
};

/// Samples from rows of logits in linear time. It holds one thread's scratch memory.
class RowSampler {
 public:
  explicit RowSampler(const Kernels& kernels) : kernels_(&kernels) {}

  /// Applies a request's mask and adjustments to a copy of the row, valid until the next call.
  std::span<const float> adjust(std::span<const float> logits, const Readout& readout,
                                const SampleRequest& request);
  Sampled sample(std::span<const float> logits, const Sampler& settings);
  /// Returns the token's log-probability, and fills in the likeliest tokens.
  float query_log_probs(std::span<const float> logits, TokenId token,
                        std::span<Alternative> likeliest);

 private:
  /// A candidate's place in the sampler's order.
  struct Rank {
    float distance;
    int index;

    auto operator<=>(const Rank&) const = default;
  };

  /// Makes every token a candidate, and returns the largest logit.
  float start(std::span<const float> logits);
  /// A logit that at least `count` tokens reach, and not many more.
  float bound_for(int count);
  /// Keeps as candidates only the tokens whose logit is at least `bound`.
  void shortlist(float bound);
  [[nodiscard]] TokenId id(int index) const { return ids_.empty() ? index : ids_[index]; }

  /// Sets the candidates' weights, and returns their sum.
  double weigh(float peak, float scale);
  double sum_weights();
  /// The candidates' mean distance below the peak, weighted by their probability.
  [[nodiscard]] float mean_depth(float peak, double total) const;
  /// Sets the distances from a centre that lies `depth` below the peak.
  void measure_from(float peak, float depth);
  /// The first candidate, in rank order, at which the running sum of `amount(index)` is `enough`.
  template <class Amount, class Enough>
  Rank select(const Amount& amount, const Enough& enough);
  Rank nth(int count);
  [[nodiscard]] Rank first_beyond(float distance) const;
  void drop_after(Rank last);
  Sampled pick(float uniform);

  const Kernels* kernels_;
  std::vector<float> adjusted_;
  std::vector<float> block_peaks_;
  std::vector<float> block_values_;

  // The candidates, in order of id: the whole row if there are no ids.
  std::span<const float> logits_;
  std::vector<TokenId> ids_;
  std::vector<float> listed_logits_;
  std::vector<float> weights_;
  std::vector<float> distances_;

  std::vector<std::uint16_t> bins_;
  std::vector<double> histogram_;
  std::vector<Rank> boundary_;
};

}  // namespace godwit::cpu
