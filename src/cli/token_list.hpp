#pragma once

#include <vector>

#include "base/byte_source.hpp"
#include "base/integer.hpp"

namespace godwit::cli {

/// Reads a JSON array of ids, each of which must be below `vocabulary`.
std::vector<TokenId> read_token_list(const ByteSource& source, int vocabulary);

}  // namespace godwit::cli
