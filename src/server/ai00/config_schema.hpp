#pragma once

#include <filesystem>

#include "server/ai00/config.hpp"
#include "server/core/json.hpp"
#include "server/core/schema.hpp"

// Config.toml as JSON, the form in which the admin routes show and accept it. A "complete" table
// has been validated: aliases are resolved and defaults are filled in.

namespace godwit::server::ai00 {

/// Throws BadFormat with the line and column.
Json read_toml(const std::filesystem::path& file);
std::string toml_text(const Json& table);

/// Changes only the keys that are known.
Json with_keys_in_lower_case(const Json& config);

/// Throws InvalidArgument, naming the key. No message holds the value of a secret.
Json complete_config(const Json& given, const Warn& warn);
/// The same for the body of /admin/models/load. As in ai00, an unknown field is ignored, unless it
/// looks like a known one.
Json complete_load_request(const Json& given, const Warn& warn);
/// The same for one [[state]].
Json complete_state(const Json& given, const Warn& warn);

/// For the OpenAPI document.
schema::Schema load_request_schema();
schema::Schema state_file_schema();

}  // namespace godwit::server::ai00
