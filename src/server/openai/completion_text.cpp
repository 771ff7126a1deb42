#include "server/openai/completion_text.hpp"

#include <algorithm>
#include <utility>

namespace godwit::server::openai {

CompletionText::CompletionText(TokenFormat token_format, Options options)
    : token_format_(std::move(token_format)), options_(options) {}

void CompletionText::add_prompt(std::span<const TokenId> prompt,
                                std::span<const ScoredToken> scored) {
  if (options_.echo) text_ += token_format_.decode(prompt);
  if (!options_.log_probs) return;
  for (std::size_t i = 0; i < prompt.size(); ++i) {
    if (options_.echo) add_token(prompt[i], i > 0 && i <= scored.size() ? &scored[i - 1] : nullptr);
    advance(token_format_.bytes(prompt[i]));
  }
}

void CompletionText::add_answer(std::string_view text, std::span<const ScoredToken> tokens) {
  text_ += text;
  if (!options_.log_probs) return;
  for (const ScoredToken& token : tokens) {
    add_token(token.token, &token);
    if (!token_format_.ends_text(token.token)) advance(token_format_.bytes(token.token));
  }
}

void CompletionText::add_token(TokenId token, const ScoredToken* score) {
  names_.emplace_back(token_format_.name(token));
  offsets_.emplace_back(offset_);
  log_probs_.push_back(score != nullptr ? JsonText(score->log_prob) : nullptr);
  if (score == nullptr) {
    alternatives_.emplace_back();
    return;
  }
  // OpenAI always lists the sampled token among the alternatives.
  std::vector<Alternative> top = score->alternatives;
  const auto own = std::ranges::find(top, token, &Alternative::token);
  (own == top.end() ? top.emplace_back() : *own) = {token, score->log_prob};
  std::vector<std::string> names(top.size());
  Members members;
  for (std::size_t i = 0; i < top.size(); ++i)
    members.emplace_back(names[i] = token_format_.name(top[i].token), top[i].log_prob);
  alternatives_.emplace_back(members);
}

void CompletionText::advance(std::string_view bytes) {
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  offset_ += std::ranges::count_if(stream_.push(bytes), starts_character);
}

std::string CompletionText::take_text() { return std::exchange(text_, {}); }

JsonText CompletionText::take_log_probs() {
  if (!options_.log_probs) return nullptr;
  return object({{"tokens", std::exchange(names_, {})},
                 {"token_logprobs", std::exchange(log_probs_, {})},
                 {"top_logprobs", std::exchange(alternatives_, {})},
                 {"text_offset", std::exchange(offsets_, {})}});
}

}  // namespace godwit::server::openai
