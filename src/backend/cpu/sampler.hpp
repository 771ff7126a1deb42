#pragma once

#include <compare>
#include <span>
#include <vector>

#include "backend/cpu/kernels.hpp"
#include "godwit/events.hpp"
#include "graph/sampling.hpp"

namespace godwit::cpu {

void softmax(const Kernels& kernels, std::span<const float> logits, float* out);

struct Drawn {
  TokenId token = kNoToken;
  float share = 0;
};

/// Reads rows of logits in linear time. One thread's working memory.
class RowSampler {
 public:
  explicit RowSampler(const Kernels& kernels) : kernels_(&kernels) {}

  /// The row with a draw's mask and adjustments. It lasts until the next such call.
  std::span<const float> adjust(std::span<const float> logits, const Readout& readout,
                                const SampleRequest& draw);
  Drawn draw(std::span<const float> logits, const Sampler& settings);
  /// Returns the token's log-probability, and fills in the likeliest tokens.
  float probe(std::span<const float> logits, TokenId token, std::span<Alternative> likeliest);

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
  /// Leaves as candidates the tokens that reach a logit.
  void shortlist(float bound);
  [[nodiscard]] TokenId id(int index) const { return ids_.empty() ? index : ids_[index]; }

  /// Sets the candidates' weights, and returns their sum.
  double weigh(float peak, float scale);
  double sum_weights();
  /// How far the candidates lie below the peak, on average under their weights.
  [[nodiscard]] float mean_depth(float peak, double total) const;
  /// Sets the distances from a centre that lies `depth` below the peak.
  void measure_from(float peak, float depth);
  /// The first candidate at which the sum of `amount(index)` in order satisfies `enough`.
  template <class Amount, class Enough>
  Rank select(const Amount& amount, const Enough& enough);
  Rank nth(int count);
  [[nodiscard]] Rank first_beyond(float distance) const;
  void drop_after(Rank last);
  Drawn pick(float uniform);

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
