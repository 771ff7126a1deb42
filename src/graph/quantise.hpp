#pragma once

#include "base/encoding.hpp"

namespace godwit {

/// Quantises a row as Int8, NF4 or SF4. The values must be within the range of fp16.
void quantise_row(Encoding encoding, std::span<const float> values, std::byte* row);

}  // namespace godwit
