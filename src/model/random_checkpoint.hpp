#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "model/definition.hpp"

namespace godwit {

/// The sizes of a released model.
struct ModelShape {
  std::string_view name;
  ModelInfo info;
  /// The share of feed-forward units that a token activates.
  double density = 0;
  /// If set, the matrices are quantised as in a GGUF file whose layers have this encoding.
  std::optional<Encoding> gguf;
};

std::span<const ModelShape> released_shapes();

/// Weights for measuring speed: seeded noise, scaled so that activations stay in the range
/// of a trained model's and the feed-forward units fire at the shape's density. Each tensor is made
/// when it is asked for. The width must be above 64.
Checkpoint random_checkpoint(const ModelShape& shape, int threads);

}  // namespace godwit
