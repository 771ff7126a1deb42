#pragma once

#include <optional>

#include "engine/embedding_plan.hpp"
#include "engine/model_state.hpp"
#include "engine/token_sampler.hpp"
#include "godwit/request.hpp"
#include "model/model.hpp"
#include "text/reply_stream.hpp"
#include "text/tokenizer.hpp"

namespace godwit {

struct IndexedText;

/// A model with all that it takes to serve text.
struct LanguageModel {
  LoadedModel model;
  std::shared_ptr<const Tokenizer> tokenizer;
  Fingerprint fingerprint;
  ChatTemplate chat_template;
  std::optional<LoadedModel> draft;
};

/// A request that has been checked and tokenised, so that a scheduler can trust it.
struct PreparedRequest {
  Tokens prompt;  ///< Empty only if `initial` has logits.
  std::int64_t prompt_usage =
      0;  ///< The prompt's length, without a token that stands in for an empty prompt.
  std::vector<std::size_t> boundaries;  ///< Rising, and in tokens.
  std::vector<Tokens> candidates;
  std::optional<EmbeddingPlan> embedding;  ///< Also for a reranker.
  int answers = 1;

  std::shared_ptr<const TokenSampler> sampler;  ///< Each answer starts from a copy.
  std::uint64_t seed = 0;
  bool repeats = false;  ///< Whether it is seeded or greedy, and so should repeat exactly.
  int max_tokens = 0;
  std::optional<TokenId> end_of_text;
  std::shared_ptr<const ReplyRules> rules;
  std::shared_ptr<const Constraint> constraint;
  std::optional<int> alternatives;  ///< Set if generated tokens get log-probabilities.
  bool score_prompt = false;
  std::shared_ptr<const IndexedText> prediction;  ///< Null for none, and never empty.

  std::optional<ModelState> initial;   ///< Unset for the model's own.
  std::optional<ModelState> shortcut;  ///< A state that covers the start of the prompt.
  bool keep_state = false;
  std::string origin;  ///< Names the initial state, for a state that is kept.
  bool use_cache = true;
  /// Stands for the tenant and the salt. Only requests of one scope share cached prefixes.
  std::string cache_scope;

  std::string tenant;
  std::uint64_t call = 0;
};

inline bool generates(const Request& request) {
  return request.candidates.empty() && !request.embedding && !request.query;
}

/// `initial` is what the request's `state` stands for. Throws InvalidArgument.
PreparedRequest prepare_request(const Request& request, const LanguageModel& language,
                                const std::optional<ModelState>& initial);

// The two halves of that, so that many prompts can share one request's settings.
PreparedRequest prepare_settings(const Request& request, const LanguageModel& language,
                                 const std::optional<ModelState>& initial);
PreparedRequest with_prompt(PreparedRequest prepared, const Prompt& prompt, const Request& request,
                            const LanguageModel& language);

}  // namespace godwit
