#include "server/openai/token_details.hpp"

#include <algorithm>

namespace godwit::server::openai {
namespace {

/// A rank is known only for a token that is among the alternatives.
JsonText describe_position(const ScoredToken& token, std::size_t listed,
                           const TokenFormat& format) {
  std::vector<std::string> ids;
  Items entries;
  const auto add = [&](const Alternative& one, const JsonText& rank) {
    ids.push_back(std::to_string(one.token));
    entries.push_back(object(
        {{"logprob", one.log_prob}, {"rank", rank}, {"decoded_token", format.name(one.token)}}));
  };
  const std::vector<Alternative>& top = token.alternatives;
  const auto own = std::ranges::find(top, token.token, &Alternative::token);
  add({token.token, token.log_prob}, own == top.end() ? JsonText() : own - top.begin() + 1);
  for (std::size_t i = 0; i < std::min(listed, top.size()); ++i) {
    if (top[i].token != token.token) add(top[i], i + 1);
  }
  Members members;
  for (std::size_t i = 0; i < ids.size(); ++i) members.emplace_back(ids[i], std::move(entries[i]));
  return members;
}

}  // namespace

TokenDetails::TokenDetails(const Field& body, const CallContext& context, Request& request)
    : token_format_(context.model()),
      ids_(body["return_token_ids"].boolean_or(false)),
      alternatives_(request.log_probs.value_or(0)) {
  const Field wanted = body["prompt_logprobs"];
  if (!wanted) return;
  const int count = wanted.integer(0, Request::kMostAlternatives);
  if (body["stream"].boolean_or(false)) {
    // As at vLLM, a stream takes 0, and has no place for the result.
    if (count > 0) wanted.refuse("cannot be streamed", "invalid_value");
    wanted.pass_over();
    return;
  }
  prompt_alternatives_ = count;
  request.log_probs = std::max(request.log_probs.value_or(0), count);
  request.score_prompt = true;
}

Members TokenDetails::of_answer(std::span<const ScoredToken> tokens) const {
  if (!ids_) return {};
  Items ids;
  for (const ScoredToken& token : tokens) ids.emplace_back(token.token);
  return {{"token_ids", ids}};
}

Members TokenDetails::of_prompt(std::span<const TokenId> prompt,
                                std::span<const ScoredToken> scored) const {
  Members members;
  if (ids_) members.emplace_back("prompt_token_ids", Items(prompt.begin(), prompt.end()));
  if (!prompt_alternatives_) return members;
  Items positions(prompt.empty() ? 0 : 1);  // Nothing predicts the first token.
  for (const ScoredToken& token : scored)
    positions.push_back(describe_position(token, *prompt_alternatives_, token_format_));
  members.emplace_back("prompt_logprobs", positions);
  return members;
}

void TokenDetails::trim(Answer& answer) const {
  for (std::vector<ScoredToken>* tokens : {&answer.tokens, &answer.scored}) {
    for (ScoredToken& token : *tokens)
      token.alternatives.resize(std::min(token.alternatives.size(), alternatives_));
  }
}

}  // namespace godwit::server::openai
