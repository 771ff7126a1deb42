#pragma once

#include "calibration/stage.hpp"

namespace godwit {

/// The same text as the exact model's, after other weights.
struct Variant {
  Activations activations;
  Weights head;  ///< Empty for the head's own.
};

/// Each variant's mean KL divergence from the exact model, in nats. All have reached the head.
std::vector<double> divergences(const Stage& head, Activations& exact, std::span<Variant> variants,
                                ThreadPool& threads);

}  // namespace godwit
