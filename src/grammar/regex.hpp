#pragma once

#include "grammar/expression.hpp"
#include "grammar/limits.hpp"
#include "grammar/scanner.hpp"

namespace godwit::grammar {

struct RegexOptions {
  /// Makes \d, \w and \s reach beyond ASCII, as the flag (?u) does. Otherwise a class holds only
  /// what it holds in every common dialect, so that any validator accepts the text.
  bool unicode = false;
  /// Lets any text come before and after the match, unless anchors forbid it.
  bool search = false;
};

/// Parses the rest of `source` in the syntax of Rust's regex crate, to an expression of characters.
Expr parse_regex(Scanner& source, RegexOptions options, Budget& budget);

}  // namespace godwit::grammar
