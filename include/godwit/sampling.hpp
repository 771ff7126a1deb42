#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace godwit {

/// What is subtracted from the logit of a token that has appeared.
struct Penalties {
  float presence = 0;
  float frequency = 0;
  /// Unset, the rule is OpenAI's: presence + frequency × appearances. Set, it is ai00's: a token
  /// starts at `presence` and gains `frequency` each further time, and after every token all
  /// penalties are multiplied by this number.
  std::optional<float> decay;
  /// Tokens that count as having appeared before the answer, the latest last.
  std::vector<std::int32_t> history;
};

/// Steers the surprise of the answer's tokens toward `tau` bits.
struct Mirostat {
  float tau = 3;
  float rate = 0.1F;

  bool operator==(const Mirostat&) const = default;
};

/// How tokens are sampled. The stages apply in the order of the fields.
struct Sampling {
  Penalties penalties;
  std::map<std::int32_t, float> bias;  ///< Added to logits; -infinity bans a token.

  float temperature = 1;  ///< 0 takes the likeliest token.
  int top_k = 0;          ///< Keeps the likeliest so many; 0 keeps all.
  float top_p = 1;        ///< Keeps the likeliest, until they hold this share of the probability.
  /// As top_p, but keeps those whose surprise is nearest the entropy. It excludes top_p, and top_k
  /// then counts in this order too.
  float typical_p = 1;
  float min_p = 0;                   ///< Keeps those at least this share as likely as the best.
  std::optional<Mirostat> mirostat;  ///< Excludes the four above.

  /// ai00's order: tokens are kept as at temperature 1, top_p and typical_p are shares of all the
  /// probability and not of what top_k has left, and the temperature only weighs those kept.
  bool temperature_last = false;

  /// Equal seeds give equal answers, whatever else the engine is doing. Unset or -1 is random.
  std::optional<std::uint64_t> seed;
};

}  // namespace godwit
