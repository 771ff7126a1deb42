#pragma once

#include <cstdint>

#include "reference/tensors.hpp"
#include "reference/version.hpp"

namespace godwit::reference {

struct Sizes {
  int vocab;
  int width;  ///< A multiple of `head_size`.
  int layers;
  int head_size;
  int hidden;  ///< The width inside the feed-forward block.
  int rank_w;  ///< Also of the decay of RWKV-6.
  int rank_a;  ///< Also of each token shift of RWKV-6.
  int rank_v;
  int rank_g;
};

/// A random model for judging arithmetic; layer 0 of RWKV-7 has no `v0`, `v1` or `v2`.
///
/// A seed gives the same values on every platform. Each is exact in both bf16 and fp16, so no
/// container changes it. Every tensor moves the logits, and activations keep their size at any
/// width, so one tolerance serves all sizes.
Tensors random_model(Version version, const Sizes& sizes, std::uint64_t seed);

inline Tensors random_rwkv7(const Sizes& sizes, std::uint64_t seed) {
  return random_model(Version::V7, sizes, seed);
}

}  // namespace godwit::reference
