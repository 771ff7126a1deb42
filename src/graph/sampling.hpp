#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "base/integer.hpp"
#include "godwit/constraint.hpp"

namespace godwit {

/// How a token is sampled from a row of logits. The logits are divided by the temperature and
/// ranked, likeliest first and lowest id among equals. The filters below then apply in turn, and
/// each keeps at least one token. `uniform` picks among the survivors, taken in order of id.
struct Sampler {
  float temperature = 0;   ///< 0 takes the likeliest token.
  float top_p = 1;         ///< Keeps the fewest tokens with this share of what top_k left.
  std::int32_t top_k = 0;  ///< Keeps the k likeliest tokens; 0 keeps all.
  float uniform = 0;       ///< The random number, in [0, 1).
  float min_p = 0;         ///< Keeps tokens at least this share as likely as the top one.
  /// Mirostat's mu: keeps the tokens whose surprise is at most this many bits, and one more. It
  /// excludes the other filters.
  float most_surprise = std::numeric_limits<float>::infinity();
  /// Orders the tokens by the distance of their surprise from the entropy.
  bool typical = false;
  /// Filters at temperature 1, where top_p keeps each token that has at most that share of the
  /// whole probability ranked before it. The temperature then weighs the survivors; 0 takes the
  /// first.
  bool temperature_last = false;

  /// An equivalent sampler whose temperature is 0 if and only if it is greedy.
  [[nodiscard]] Sampler simplified() const;
};

/// Changes a logit. A sample's adjustments name each token at most once.
struct Adjustment {
  TokenId token = 0;
  float amount = 0;      ///< Added last.
  float repetition = 1;  ///< Divides a positive logit, and multiplies a negative one.
};

/// One token to sample, which also becomes the slot's last sampled token. No two share a row.
/// If several name one slot, its last sampled token is any one of theirs.
struct SampleRequest {
  std::int32_t output = 0;  ///< A row: the step's outputs, and after them Readout::supplied.
  std::int32_t slot = 0;
  Sampler sampler;
  std::int32_t first_adjustment = 0;
  std::int32_t adjustments = 0;
  std::int32_t mask = -1;  ///< An index into Readout::masks. No adjustment revives a masked token.
};

/// The result of sampling when a logit is NaN or +infinity, or all are -infinity. Fed back as
/// input, it reads as token 0.
inline constexpr TokenId kNoToken = -1;

/// Asks for the log-probability of one token in a row, before any adjustment or mask.
struct LogProbQuery {
  static constexpr int kMostAlternatives = 20;

  std::int32_t output = 0;  ///< As in SampleRequest.
  TokenId token = 0;
  std::int32_t sample = -1;       ///< If set, that sample's result replaces `token`.
  std::int32_t alternatives = 0;  ///< Top tokens to return too; at most the vocabulary.
};

/// What is read back of a row.
enum class Scores { None, Logits, Probabilities };

/// Asks for the sum of consecutive token rows of a step's result.
struct Pool {
  std::int32_t first_row = 0;
  std::int32_t rows = 1;
};

/// Everything to compute from a step's logits and its result.
struct Readout {
  std::vector<SampleRequest> samples;
  std::vector<Adjustment> adjustments;
  std::vector<std::shared_ptr<const TokenMask>> masks;
  std::vector<LogProbQuery> queries;
  Scores scores = Scores::None;
  std::vector<std::int32_t> score_rows;  ///< Which of the step's outputs are read back, unadjusted.
  /// Rows of logits kept from earlier steps, in any number. To sample from these alone, load a job
  /// of the class {0, 0, 0} with an empty step and finish() it without submit().
  std::vector<std::shared_ptr<const std::vector<float>>> supplied;
  std::vector<Pool> pools;

  /// Keeps the vectors' capacity.
  void clear();
};

}  // namespace godwit
