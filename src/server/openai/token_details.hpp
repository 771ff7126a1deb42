#pragma once

#include <optional>

#include "server/core/token_format.hpp"
#include "server/openai/endpoints.hpp"

namespace godwit::server::openai {

/// vLLM's `return_token_ids` and `prompt_logprobs`, for chats and completions.
class TokenDetails {
 public:
  /// Set the request's `log_probs` first.
  TokenDetails(const Field& body, const CallContext& context, Request& request);

  [[nodiscard]] bool has_ids() const { return ids_; }
  /// `token_ids`, if they are wanted.
  [[nodiscard]] Members of_answer(std::span<const ScoredToken> tokens) const;
  /// `prompt_token_ids` and `prompt_logprobs`, as far as they are wanted.
  [[nodiscard]] Members of_prompt(std::span<const TokenId> prompt,
                                  std::span<const ScoredToken> scored = {}) const;
  /// Drops the alternatives that only `prompt_logprobs` asked for. Call it after of_prompt().
  void trim(Answer& answer) const;

 private:
  TokenFormat token_format_;
  bool ids_;
  std::size_t alternatives_;
  std::optional<std::size_t> prompt_alternatives_;
};

}  // namespace godwit::server::openai
