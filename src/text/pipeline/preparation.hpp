#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "text/pipeline/steps.hpp"

namespace godwit::pipeline {

/// All that a tokenizer.json does to a text before its model sees it.
struct Preparation {
  TextSteps normalizers;
  TextSteps pre_tokenizers;

  // What the steps do to the text, which a decoder has to undo.
  bool byte_level = false;
  bool drops_spaces = false;
  std::string space_mark;  ///< What a space becomes, if not itself.
  bool adds_space = false;
};

Preparation read_preparation(const nlohmann::json& file);

}  // namespace godwit::pipeline
