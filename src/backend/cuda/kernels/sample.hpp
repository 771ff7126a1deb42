#pragma once

#include "backend/cuda/kernels/kernels.hpp"
#include "graph/sampling.hpp"

namespace godwit::cuda {

/// Writes each token to `tokens` and to its slot of `sampled`.
void sample(Queue queue, Rows logits, const Draw* draws, int count, TokenId* sampled,
            TokenId* tokens);
/// `out` is unpadded.
void softmax(Queue queue, Rows logits, int rows, float* out);

}  // namespace godwit::cuda
