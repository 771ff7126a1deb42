#pragma once

#include <filesystem>

#include "server/ai00/config.hpp"
#include "server/core/json.hpp"
#include "server/core/schema.hpp"
#include "server/core/settings.hpp"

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

/// Reads a complete load request. Its paths are relative to `root`. Throws PathRefused.
ModelSettings model_settings(const Json& request, const std::filesystem::path& root,
                             const Warn& warn);
StateFile state_file(const Json& state, const std::filesystem::path& root);
/// The values of `quant` and `quant_type`. Flags can mix schemes and these keys cannot, so this
/// gives the first layer's scheme.
std::pair<int, const char*> quant_fields(const Quantisation& quantisation);

inline constexpr const char* kDefaultTokenizerFile = "assets/tokenizer/rwkv_vocab_v20230424.json";

}  // namespace godwit::server::ai00
