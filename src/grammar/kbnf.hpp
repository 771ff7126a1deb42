#pragma once

#include <string_view>

#include "grammar/rules.hpp"

namespace godwit::grammar {

/// Adds the rules of a KBNF text, and returns the one named `start`.
RuleId parse_kbnf(std::string_view text, std::string_view start, Rules& rules);

}  // namespace godwit::grammar
