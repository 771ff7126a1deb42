#pragma once

#include "grammar/limits.hpp"
#include "grammar/scanner.hpp"
#include "grammar/symbol_set.hpp"

namespace godwit::grammar {

struct RegexFlags {
  bool any_case = false;
  bool dot_matches_all = false;
  bool verbose = false;
  bool unicode = false;
};

/// Goes past white space and comments, if the flags allow them.
void skip_regex_comments(Scanner& source, const RegexFlags& flags);

/// Parses what matches one character: itself, an escape, a dot, or a class in brackets.
SymbolSet parse_regex_class(Scanner& source, const RegexFlags& flags, Budget& budget);

}  // namespace godwit::grammar
