#pragma once

#include <string_view>

#include <nlohmann/json.hpp>

#include "grammar/limits.hpp"

namespace godwit::grammar {

/// Parses a schema's JSON within the limits. A refusal has the line and the column.
nlohmann::ordered_json parse_schema_text(std::string_view text, Budget& budget);

}  // namespace godwit::grammar
