#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "godwit/chat.hpp"
#include "godwit/error.hpp"
#include "godwit/export.h"
#include "godwit/model_state.hpp"

// The events of a request. Each answer has, in order: Started, Scored if scores were asked for, a
// Piece for each token, and Ended. The events of different answers interleave. The last event is
// exactly one Outcome, which may come at any point after a cancel or an error.

namespace godwit {

struct Alternative {
  std::int32_t token = 0;
  float log_prob = 0;  ///< In nats.
};

struct ScoredToken {
  std::int32_t token = 0;
  float log_prob = 0;                     ///< 0 unless log-probabilities were asked for.
  std::vector<Alternative> alternatives;  ///< The likeliest first.
};

enum class FinishReason {
  Stop,    ///< End of text, a stop string or token, a complete grammar, or a finished prefill.
  Length,  ///< max_tokens
  Cancelled,
  Error,
};

/// The answer has left the queue.
struct Started {
  int answer = 0;
};

/// Log-probabilities of the prompt's tokens from the second on, or of a candidate's tokens.
struct Scored {
  int answer = 0;
  std::vector<ScoredToken> tokens;
};

/// The strings are valid UTF-8, and may be empty while bytes are held back.
struct Piece {
  int answer = 0;
  std::string text;
  std::string reasoning;
  /// Unset in a final piece that only flushes held-back text. The end-of-text token and the tokens
  /// of a stop string get pieces too, with empty text.
  std::optional<ScoredToken> token;
  /// A piece with a name begins a call, and the name is complete. The arguments arrive in parts,
  /// starting in that piece, and until the next call begins.
  ToolCall tool_call;
};

struct Ended {
  int answer = 0;
  FinishReason reason = FinishReason::Stop;  ///< Stop or Length.
  std::optional<std::string> stop;           ///< The stop string that ended it.
  std::optional<ModelState> state;
  std::vector<float> embedding;
  bool called_tool = false;  ///< Whether it ends with a tool call whose arguments are complete.
  std::optional<float> relevance;  ///< For a request with a query: from 0 to 1.
};

struct Usage {
  std::int64_t prompt_tokens = 0;     ///< Counted once, whatever the number of answers.
  std::int64_t cached_tokens = 0;     ///< The prompt tokens that came from the prefix cache.
  std::int64_t generated_tokens = 0;  ///< Every sampled token, including one that ended an answer.
  std::int64_t reasoning_tokens = 0;  ///< The sampled tokens that were reasoning.
  /// The tokens of Request::prediction that each answer has, and those that it lacks.
  std::int64_t accepted_prediction_tokens = 0, rejected_prediction_tokens = 0;
  /// The guesses of speculative decoding that steps verified, and those of them that were right.
  std::int64_t proposed_tokens = 0, accepted_tokens = 0;
};

/// The consecutive phases of a request, in seconds.
struct Timings {
  double queued = 0;
  double prompt = 0;      ///< Prefill: until the first token, or until the end if there was none.
  double generation = 0;  ///< Decode: from the first token to the end.
};

struct Outcome {
  FinishReason reason = FinishReason::Stop;  ///< Length if any answer reached max_tokens.
  std::optional<Error> error;                ///< Set if the reason is Error.
  Usage usage;
  Timings timings;
  std::uint64_t seed = 0;  ///< The one given, or a random one.
};

using Event = std::variant<Started, Scored, Piece, Ended, Outcome>;

/// One answer's events, joined.
struct Answer {
  std::string text;
  std::string reasoning;
  std::vector<ScoredToken> tokens;
  std::vector<ScoredToken> scored;
  /// Unset if the request was cancelled or failed before this answer ended.
  std::optional<Ended> end;
  std::vector<ToolCall> tool_calls;
};

/// A request's events, joined. After a cancel or an error, it holds the events up to that point.
struct GODWIT_API Result {
  std::vector<Answer> answers;
  Outcome outcome;

  void add(Event event);
  /// Throws the outcome's error, if there is one.
  void check() const;
};

}  // namespace godwit
