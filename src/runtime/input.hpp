#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "graph/device.hpp"

namespace godwit {

/// A precomputed embedding of the model's width. It enters before the first norm.
using Embedding = std::shared_ptr<const std::vector<float>>;

/// Stands for the token last sampled in the slot, which need not have reached the host yet.
struct LastSampled {};

using Token = std::variant<TokenId, Embedding, LastSampled>;

/// Which of a sequence's tokens get logits.
enum class Outputs {
  None,
  Last,  ///< Only the last of the pending tokens.
  Full,  ///< Every token.
};

/// A slot's pending tokens. Without any, the slot is left untouched.
struct SlotInput {
  int slot = 0;
  std::deque<Token> tokens;
  Outputs outputs = Outputs::Last;
  /// Samples a token after the last pending one. Needs outputs.
  std::optional<Sampler> sampler;
};

/// All pending work. Each step removes the tokens that it consumes.
struct Input {
  std::vector<SlotInput> sequences;  ///< The oldest first.
  Scores scores = Scores::Logits;

  [[nodiscard]] bool exhausted() const {
    for (const SlotInput& sequence : sequences) {
      if (!sequence.tokens.empty()) return false;
    }
    return true;
  }
};

}  // namespace godwit
