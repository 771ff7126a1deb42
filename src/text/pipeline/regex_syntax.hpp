#pragma once

#include <string_view>

#include "text/pipeline/unicode_library.hpp"

namespace godwit::pipeline {

/// The dialects of a tokenizer.json. Version 1.0 has only Oniguruma's.
enum class RegexSyntax { Oniguruma, Rust };

/// Rewrites the pattern in the syntax that PCRE2 and JavaScript share, spelling out whatever they
/// would read differently. Throws Unsupported, naming the construct, where that cannot be done.
Regex compile_regex(std::string_view pattern, RegexSyntax syntax = RegexSyntax::Rust);

/// Matches exactly this text.
Regex literal_regex(std::string_view text);

}  // namespace godwit::pipeline
