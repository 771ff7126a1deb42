#pragma once

#include <optional>
#include <string_view>

#include "grammar/symbol_set.hpp"

namespace godwit::grammar {

/// The characters of \p{name}: a general category, a script or a binary property.
std::optional<SymbolSet> unicode_property(std::string_view name);

/// Adds every character that differs from a member only by case.
SymbolSet in_any_case(const SymbolSet& characters);

}  // namespace godwit::grammar
