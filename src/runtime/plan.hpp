#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

namespace godwit {

/// What one sequence could process in the next step.
struct Demand {
  std::size_t tokens = 0;   ///< One for a sequence that decodes, and more for a prefill.
  bool all_logits = false;  ///< Whether each of the tokens needs logits.
};

/// The most prefill tokens in a step.
struct StepBudget {
  int prefill = 0;
  /// A smaller budget for steps with decoding sequences, to bound their inter-token latency.
  int prefill_beside_decode = 0;
  /// The most prefill tokens that get logits, since a row of logits is large.
  int prefill_with_logits = 0;
  /// Beyond so many decoding sequences, the newest sit the step out.
  int decode = std::numeric_limits<int>::max();
};

/// Continuous batching with chunked prefill: how many tokens each sequence gets in the next step,
/// given the oldest first. Decoding sequences come first. Half of the budget goes to the shortest
/// prompts, so that none waits behind a long one, and the rest to the oldest, so that none starves.
std::vector<int> plan_step(std::span<const Demand> demands, const StepBudget& budget);

}  // namespace godwit
