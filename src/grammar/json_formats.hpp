#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "grammar/expression.hpp"

namespace godwit::grammar {

struct StringFormat {
  std::string regex;  ///< Empty if the format says what a string is for, and admits any.
  std::uint32_t longest = kUnbounded;
};

/// Nothing for a format that Godwit does not know.
std::optional<StringFormat> string_format(std::string_view name);

}  // namespace godwit::grammar
