#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/tokenizer.hpp"

namespace godwit::pipeline {

/// Whether a file is meant as a Hugging Face tokenizer.json, and not as a World vocabulary.
bool is_tokenizer_json(std::string_view text);

/// Reads version 1.0 or 2.0 of that format. Throws Unsupported, naming the part, or BadFormat.
std::shared_ptr<const Tokenizer> load_tokenizer_json(const std::string& name,
                                                     std::string_view text);

/// How many tokens a file has, for one that was refused as Unsupported.
int count_tokens(std::string_view text);

}  // namespace godwit::pipeline
