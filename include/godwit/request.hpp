#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "godwit/chat.hpp"
#include "godwit/constraint.hpp"
#include "godwit/model_state.hpp"
#include "godwit/sampling.hpp"

namespace godwit {

using Tokens = std::vector<std::int32_t>;

/// Raw text, with the byte offsets at which later prompts are likely to diverge from it.
struct MarkedText {
  std::string text;
  std::vector<std::size_t> boundaries;  ///< In ascending order.
};

/// An empty prompt stands for the end-of-text token, unless it resumes a state that an answer left.
using Prompt = std::variant<std::string, Tokens, MarkedText, Chat>;

/// An initial state: the engine's default, the id of a state added to the engine, or a state.
using StateChoice = std::variant<std::monostate, std::string, ModelState>;

/// Asks for an embedding of the prompt. See docs/embeddings.md.
struct EmbeddingOptions {
  enum class Pooling { Last, Mean };
  enum class Head { Retrieval, Similarity, Classification };

  // For a language model, whose embedding is its residual stream after one layer.
  int layer = -1;  ///< A negative index counts from the end.
  Pooling pooling = Pooling::Last;

  std::optional<Head> head;  ///< For an embedder. Unset is Retrieval.
  /// The task, if the prompt is a query: "Given a question, retrieve passages that answer it".
  std::string instruction;
};

/// One piece of work for an Engine: it generates text, unless it has `candidates`, `embedding` or
/// `query`.
struct Request {
  /// The limit on `n` and on the number of `candidates`.
  static constexpr int kMostAnswers = 1024;
  static constexpr int kMostAlternatives = 20;

  Prompt prompt;
  Sampling sampling;
  int max_tokens = 256;  ///< For each answer. 0 only prefills the prompt.
  int n = 1;             ///< The number of answers. They share one prefill.

  /// An answer ends before the first of these to be completed. A chat adds its template's.
  std::vector<std::string> stop;
  Tokens stop_tokens;         ///< Each ends an answer, as the end-of-text token does.
  bool include_stop = false;  ///< Keeps the text of the stop string or token, but not a template's.
  /// No token or stop string ends an answer before it has this many tokens. A complete grammar
  /// does.
  int min_tokens = 0;
  bool ignore_end_of_text = false;  ///< Continues past the end-of-text token.
  bool trim = false;                ///< Leaves out white space at both ends, as a chat always does.
  std::shared_ptr<const Constraint> constraint;
  /// Text that the answer is expected to repeat much of, such as a file before an edit. It can make
  /// the answer faster, and never changes it.
  std::string prediction;

  /// If set, each token comes with its log-probability and with this many of the likeliest tokens.
  /// These are the model's raw values, before penalties, bias, temperature and truncation.
  std::optional<int> log_probs;
  /// Scores the prompt's tokens too, all but the first. This bypasses the prefix cache.
  bool score_prompt = false;

  /// Scores these continuations of the prompt, each as one answer. Text is tokenised on its own.
  std::vector<std::variant<std::string, Tokens>> candidates;
  std::optional<EmbeddingOptions> embedding;
  /// Has the model's reranker score the prompt, which is a document's text, against this query.
  std::optional<std::string> query;

  StateChoice state;
  /// A state that may cover the start of this prompt. If it does, that part needs no prefill. If
  /// not, it is ignored. The answer is the same either way, provided the state was made with these
  /// settings.
  std::optional<ModelState> shortcut;
  /// Gives each answer the state after exactly the prompt and the answer, before trimming.
  bool keep_state = false;
  bool use_cache = true;  ///< If false, the request neither uses nor fills the prefix cache.
  /// Requests share cached prefixes only if they have the same tenant and the same salt.
  std::string cache_salt;

  /// Who the request is for. Tenants get equal shares of the batch.
  std::string tenant;
  /// A tenant's share is divided equally among its calls. Requests with the same number are one
  /// call, and start in their order of arrival.
  std::uint64_t call = 0;
};

}  // namespace godwit
