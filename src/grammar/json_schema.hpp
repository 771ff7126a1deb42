#pragma once

#include <string_view>

#include "grammar/rules.hpp"
#include "grammar/schema.hpp"

namespace godwit::grammar {

/// Adds the rules for the JSON texts, of these types, that meet a schema, and returns the first.
/// Unless it is `strict`, what cannot be enforced is left out.
RuleId compile_schema(std::string_view text, bool strict, Rules& rules, SchemaMemo& memo,
                      Types types = kAnyType);

}  // namespace godwit::grammar
