#pragma once

#include <cstdint>

#include "base/integer.hpp"

namespace godwit {

/// How a token is drawn from a row of logits. They are divided by the temperature; the `top_k`
/// likeliest tokens are kept; of those, the fewest that hold `top_p` of their probability; and
/// `uniform` picks one of the rest, in order of id. Tokens tied with the last one kept stay too.
struct Sampler {
  float temperature = 0;   ///< 0 takes the likeliest token, and the lowest id among equals.
  float top_p = 1;         ///< In [0, 1].
  std::int32_t top_k = 0;  ///< 0 keeps all.
  float uniform = 0;       ///< This draw's random number, in [0, 1).
};

/// One token to draw. It also becomes the slot's last sampled token.
struct Draw {
  std::int32_t output = 0;  ///< An index into Step::outputs.
  std::int32_t slot = 0;
  Sampler sampler;
};

/// What a draw gives when a logit is NaN or +infinity, or all are -infinity.
/// Fed back, it reads as token 0.
inline constexpr TokenId kNoToken = -1;

}  // namespace godwit
