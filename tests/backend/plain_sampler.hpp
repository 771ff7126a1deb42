#pragma once

#include <span>
#include <vector>

#include "graph/sampling.hpp"

namespace godwit::test {

std::vector<double> plain_softmax(std::span<const float> logits, double temperature = 1);

/// Every token, the likeliest first.
std::vector<TokenId> plain_order(std::span<const float> logits);

/// The probability of each token that a Sampler promises, by sorting.
std::vector<double> plain_shares(std::span<const float> logits, const Sampler& sampler);

}  // namespace godwit::test
