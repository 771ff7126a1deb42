#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "grammar/schema.hpp"

// The values of a schema's keywords.

namespace godwit::grammar {

using SchemaJson = nlohmann::ordered_json;

bool is_whole(const SchemaJson& value);
/// A number's digits, with no exponent.
std::string decimal(const SchemaJson& number);
Constant constant_of(const SchemaJson& value, Budget& budget);

/// Also takes what tools' authors write: any letter case, Python's names, and several names with
/// commas between them, as the ollama package has them. 0 if a name is unknown.
Types types_named(std::string_view names);

}  // namespace godwit::grammar
