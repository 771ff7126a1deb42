#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "base/integer.hpp"
#include "godwit/constraint.hpp"

namespace godwit {

/// How a token is drawn from a row of logits. They are divided by the temperature, and the tokens
/// are put in order: the likeliest first, and the lowest id among equals. Each limit below then
/// keeps at least one token of those that the limits before it left. `uniform` picks one of the
/// rest, in order of id.
struct Sampler {
  float temperature = 0;   ///< 0 takes the likeliest token.
  float top_p = 1;         ///< After top_k, keeps the fewest that hold this share of those left.
  std::int32_t top_k = 0;  ///< Keeps the first so many; 0 keeps all.
  float uniform = 0;       ///< This draw's random number, in [0, 1).
  float min_p = 0;         ///< Keeps those at least this share as likely as the likeliest left.
  /// Mirostat's mu: keeps those whose surprise is at most so many bits, and the next one. It
  /// excludes the other limits.
  float most_surprise = std::numeric_limits<float>::infinity();
  /// Orders the tokens by the distance of their surprise from the entropy.
  bool typical = false;
  /// Tokens are kept as at temperature 1, and top_p keeps each token that has at most this share
  /// of all the probability before it. The temperature weighs those kept; 0 takes the first.
  bool temperature_last = false;

  /// An equivalent one, whose temperature is 0 if and only if it takes the likeliest token.
  [[nodiscard]] Sampler simplified() const;
};

/// Added to a logit. A draw names a token once.
struct Adjustment {
  TokenId token = 0;
  float amount = 0;
};

/// One token to draw. It also becomes the slot's last sampled token. No two samples share a row.
struct SampleRequest {
  std::int32_t output = 0;  ///< A row: the step's outputs, and after them Readout::supplied.
  std::int32_t slot = 0;
  Sampler sampler;
  std::int32_t first_adjustment = 0;
  std::int32_t adjustments = 0;
  std::int32_t mask = -1;  ///< An index into Readout::masks. No adjustment revives a masked token.
};

/// What a draw gives when a logit is NaN or +infinity, or all are -infinity.
/// Fed back, it reads as token 0.
inline constexpr TokenId kNoToken = -1;

/// Asks for the log-probability of one token in a row, before any adjustment or mask.
struct LogProbQuery {
  static constexpr int kMostAlternatives = 20;

  std::int32_t output = 0;  ///< As in SampleRequest.
  TokenId token = 0;
  std::int32_t draw = -1;         ///< If set, the token is that which this draw gives.
  std::int32_t alternatives = 0;  ///< Also the likeliest so many; never above the vocabulary.
};

/// What is read back of a row.
enum class Scores { None, Logits, Probabilities };

/// All that follows from a step's logits.
struct Readout {
  std::vector<SampleRequest> samples;
  std::vector<Adjustment> adjustments;
  std::vector<std::shared_ptr<const TokenMask>> masks;
  std::vector<LogProbQuery> queries;
  Scores scores = Scores::None;
  std::vector<std::int32_t> score_rows;  ///< Which of the step's outputs are read back, unadjusted.
  /// Rows of logits that earlier steps gave. Their number is not limited by the job's class. A job
  /// of the class {0, 0, 0} is loaded with an empty step and finished, with no submit(), to draw
  /// from these alone.
  std::vector<std::shared_ptr<const std::vector<float>>> supplied;

  /// Keeps the memory.
  void clear();
};

}  // namespace godwit
