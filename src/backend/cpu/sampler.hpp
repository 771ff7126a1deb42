#pragma once

#include <span>
#include <vector>

#include "backend/cpu/kernels.hpp"
#include "graph/sampling.hpp"

namespace godwit::cpu {

void softmax(const Kernels& kernels, std::span<const float> logits, float* out);

/// Draws tokens in linear time. One thread's working memory.
class RowSampler {
 public:
  TokenId draw(const Kernels& kernels, std::span<const float> logits, const Sampler& sampler);

 private:
  /// The smallest weight that top-k and top-p keep.
  float threshold(const Sampler& sampler);

  std::vector<float> weights_;
  std::vector<float> candidates_;
};

}  // namespace godwit::cpu
