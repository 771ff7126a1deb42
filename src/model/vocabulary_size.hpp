#pragma once

#include "base/integer.hpp"
#include "godwit/model_info.hpp"

namespace godwit {

/// Models pad their vocabularies to a round size, but not by more than this.
inline bool tokenizer_fits(int tokenizer_size, const ModelInfo& model) {
  return tokenizer_size <= model.vocabulary && model.vocabulary <= round_up(tokenizer_size, 1024);
}

/// Whether it has the GPT-NeoX vocabulary.
inline bool is_pile_model(const ModelInfo& model) { return tokenizer_fits(50277, model); }

}  // namespace godwit
