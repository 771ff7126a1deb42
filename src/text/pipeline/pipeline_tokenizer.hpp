#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/pipeline/added_tokens.hpp"
#include "text/pipeline/decoder.hpp"
#include "text/pipeline/preparation.hpp"
#include "text/tokenizer.hpp"

namespace godwit::pipeline {

/// A tokenizer of the `tokenizers` package, in the order in which its parts work.
struct Pipeline {
  std::vector<AddedToken> added_tokens;
  Preparation preparation;
  /// Appends the tokens of one word.
  std::function<void(std::string_view, std::vector<TokenId>&)> model;
  Vocabulary pieces;
  Margins margins;
  std::optional<TokenId> end_of_text;
};

std::shared_ptr<const Tokenizer> pipeline_tokenizer(std::string name, Pipeline pipeline);

}  // namespace godwit::pipeline
