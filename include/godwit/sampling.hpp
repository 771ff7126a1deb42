#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace godwit {

/// What lowers the logit of a token that has appeared.
struct Penalties {
  float presence = 0;
  float frequency = 0;
  /// If unset, the rule is OpenAI's: presence + frequency × appearances. If set, it is ai00's: a
  /// token's penalty starts at `presence` and gains `frequency` with each further appearance, and
  /// after every token all penalties are multiplied by this number.
  std::optional<float> decay;
  /// Tokens that count as having appeared before the answer, the latest last.
  std::vector<std::int32_t> history;
  /// As in Transformers and vLLM: the logit of a token of the prompt or the answer is divided by
  /// this if it is positive, and multiplied if not. It applies before the other penalties.
  float repetition = 1;
  int repetition_window = 0;  ///< `repetition` covers only so many of the last tokens. 0 is all.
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
  int top_k = 0;          ///< Keeps this many of the likeliest tokens. 0 keeps all.
  float top_p = 1;        ///< Keeps the likeliest tokens until their probabilities add up to this.
  /// As top_p, but keeps the tokens whose surprise is nearest the entropy. It cannot be combined
  /// with top_p, and top_k then counts in this order too.
  float typical_p = 1;
  /// Keeps the tokens whose probability is at least this fraction of the highest.
  float min_p = 0;
  std::optional<Mirostat> mirostat;  ///< Cannot be combined with top_k, top_p, typical_p or min_p.

  /// ai00's order of stages: tokens are truncated at temperature 1, top_p and typical_p refer to
  /// the full distribution rather than to what top_k has left, and the temperature applies to the
  /// remaining tokens.
  bool temperature_last = false;

  /// Equal seeds give equal answers, whatever else the engine is doing. Unset or -1 is random.
  std::optional<std::uint64_t> seed;
};

}  // namespace godwit
