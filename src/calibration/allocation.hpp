#pragma once

#include <span>
#include <vector>

#include "base/encoding.hpp"

namespace godwit {

/// One way to store a matrix.
struct EncodingChoice {
  Encoding encoding = Encoding::F16;
  std::int64_t bytes = 0;
  double divergence = 0;  ///< What it is expected to add to the model's KL divergence.
};

/// The ways to store a matrix in a model of so many bits a weight, the smallest first.
std::vector<EncodingChoice> encoding_choices(std::int64_t rows, std::int64_t columns, double bits);

/// Picks one choice for each matrix, for the least divergence within `budget` bytes. The smallest
/// choices must fit.
std::vector<Encoding> allocate_bits(std::span<const std::vector<EncodingChoice>> matrices,
                                    std::int64_t budget);

}  // namespace godwit
