#pragma once

#include "grammar/expression.hpp"

// The bytes that write any one member of a set.

namespace godwit::grammar {

Expr utf8_spelling(const SymbolSet& characters);

/// Inside a JSON string, escapes included. Unless the set holds every character, printable ASCII
/// has no \u escape, which nobody writes and a model should not wander into.
Expr json_spelling(const SymbolSet& characters);

/// About what either of those costs, in steps of a Budget.
std::size_t spelling_steps(const SymbolSet& characters);

/// In exactly `width` decimal digits. Numbers that need more are left out.
Expr decimal_spelling(const SymbolSet& numbers, int width);

}  // namespace godwit::grammar
