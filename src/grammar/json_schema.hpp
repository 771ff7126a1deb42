#pragma once

#include <string_view>

#include "grammar/rules.hpp"
#include "grammar/schema.hpp"

namespace godwit::grammar {

/// What the schemas of one set of rules share, since a string's rules can be many.
struct SchemaMemo {
  Patterns patterns;
  std::map<std::pair<std::vector<Expr>, Counts>, Expr> strings;
};

/// Adds the rules for the JSON texts, of these types, that meet a schema, and returns the first.
RuleId compile_schema(std::string_view text, Rules& rules, SchemaMemo& memo,
                      Types types = kAnyType);

}  // namespace godwit::grammar
