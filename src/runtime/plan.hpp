#pragma once

#include <span>
#include <vector>

#include "runtime/input.hpp"

namespace godwit {

/// What one step takes of one sequence.
struct Share {
  int tokens = 0;
  int outputs = 0;
  bool finishes = false;  ///< Whether that leaves it with no tokens.
};

/// Every sequence with one token left takes it. The others, in order, share `chunk_size` tokens.
std::vector<Share> plan_step(const Input& input, int chunk_size);

/// The classes of the next `steps` steps, supposing that each sequence with a sampler goes on with
/// one token a step. `input` is what the step of `last` has left.
std::vector<StepInfo> predict_steps(const Input& input, std::span<const Share> last, int chunk_size,
                                    int steps);

}  // namespace godwit
