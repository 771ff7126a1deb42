#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "server/core/json_text.hpp"
#include "server/core/token_format.hpp"
#include "text/utf8_stream.hpp"

namespace godwit::server::openai {

/// Accumulates one completion's text and log-probabilities, to be taken whole or chunk by chunk.
class CompletionText {
 public:
  struct Options {
    bool echo = false;
    bool log_probs = false;
  };

  CompletionText(TokenFormat token_format, Options options);

  /// Call this first. `scored` has the prompt's tokens from the second on, if their scores are
  /// echoed.
  void add_prompt(std::span<const TokenId> prompt, std::span<const ScoredToken> scored);
  void add_answer(std::string_view text, std::span<const ScoredToken> tokens);

  [[nodiscard]] bool empty() const { return text_.empty() && names_.empty(); }
  // These return what was added since they were last called.
  std::string take_text();
  JsonText take_log_probs();

 private:
  /// `score` is null for a token that has none.
  void add_token(TokenId token, const ScoredToken* score);
  void advance(std::string_view bytes);

  TokenFormat token_format_;
  Options options_;
  std::string text_;
  Items names_, log_probs_, alternatives_, offsets_;
  Utf8Stream stream_;
  std::size_t offset_ = 0;  ///< In characters, from the start of the prompt.
};

}  // namespace godwit::server::openai
