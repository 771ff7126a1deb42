#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace godwit {

/// What one sequence could read in the next step.
struct Demand {
  std::size_t tokens = 0;
  bool every_row = false;  ///< Whether each of them needs logits.
};

/// The most prompt tokens in a step.
struct StepBudget {
  int alone = 0;
  int beside_streams = 0;  ///< Fewer, since every stream waits for the step.
  int with_logits = 0;     ///< Of those, the most that get logits, whose rows are large.
};

/// How many tokens each sequence reads, given the oldest first. Single tokens always join. Half of
/// the budget goes to the shortest prompts, so that none waits behind a long one, and the rest to
/// the oldest, so that none starves.
std::vector<int> choose_shares(std::span<const Demand> demands, const StepBudget& budget);

}  // namespace godwit
