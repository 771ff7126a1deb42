#pragma once

#include "godwit/sampling.hpp"
#include "server/core/json.hpp"

namespace godwit::server::ai00 {

/// From a body's `sampler`, or else its `top_p`, `top_k` and `temperature`; and from its `bias`.
Sampling read_sampling(const Field& body, int vocabulary);

}  // namespace godwit::server::ai00
