#pragma once

#include <cstdint>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "formats/placement.hpp"

namespace godwit {

inline constexpr std::uint64_t kMostJsonBytes = 100'000'000;  ///< The limit of safetensors itself.
/// In memory, a value takes up to a hundred times the bytes of its text. A tensor's record has 10.
inline constexpr std::size_t kMostJsonValues = 1 << 20;

/// Parses a part of a file within those limits. `what` is as in "its header". Throws BadFormat.
nlohmann::json read_json_object(const ByteSource& source, Extent text, std::string_view what);

}  // namespace godwit
