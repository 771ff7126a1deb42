#pragma once

#include <cstdint>
#include <functional>

#include "engine/passages.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

/// How well one model predicted.
struct Fit {
  double loss = 0;                  ///< The sum of each token's negative log-probability, in nats.
  std::int64_t right_passages = 0;  ///< Those in which every token was the model's top choice.
};

struct Evaluation {
  std::int64_t passages = 0;
  std::int64_t tokens = 0;  ///< Those predicted.
  Fit model;

  // These are zero without a baseline.
  Fit baseline;
  double divergence = 0;  ///< The sum of KL(baseline || model) at each token, in nats.
  std::int64_t equal_top_tokens = 0;
};

struct EvaluationOptions {
  /// A second model to compare with. It has the same vocabulary and capacity.
  Runtime* baseline = nullptr;
  int threads = 1;  ///< For the divergence from the baseline.
  /// Told after each step how many tokens have been read.
  std::function<void(std::int64_t)> progress;
};

/// Reads the passages side by side, one in each slot. Only the rows that predict a token get
/// logits, about a thousand at a time, and they leave the device only for a baseline's
/// divergence. Throws Numeric if any is not finite.
Evaluation evaluate(Runtime& runtime, Passages passages, const EvaluationOptions& options = {});

}  // namespace godwit
