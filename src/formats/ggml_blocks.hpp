#pragma once

#include <cstddef>
#include <cstdint>

#include "base/encoding.hpp"

// ggml's quantised blocks, each named by the Encoding that holds it without loss. A block covers
// quant_layout_of(encoding).block values of a row.

namespace godwit {

std::int64_t ggml_block_bytes(Encoding encoding);

/// Rewrites a row of whole blocks as the quantised row of the same values.
void repack_ggml_row(Encoding encoding, const std::byte* blocks, std::int64_t columns,
                     std::byte* row);

}  // namespace godwit
