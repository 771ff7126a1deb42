#pragma once

#include <nlohmann/json.hpp>

#include "server/ai00/config.hpp"
#include "server/core/json.hpp"

// From the complete tables of config_schema.hpp to the settings of models.

namespace godwit::server::ai00 {

/// Reads a key, if the table has it.
template <class T>
void take(const Json& table, const char* key, T& target) {
  if (table.contains(key)) target = table[key].get<T>();
}

/// Sets the default model, the further ones, and what the others have in common.
void take_models(const Json& config, Settings& settings, const Warn& warn);

/// Reads a complete load request. Its paths are relative to `root`. Throws PathRefused.
ModelSettings model_settings(const Json& request, const std::filesystem::path& root,
                             const Warn& warn);
StateFile state_file(const Json& state, const std::filesystem::path& root);
/// The values of `quant` and `quant_type`. Flags can mix schemes and these keys cannot, so this
/// gives the first layer's scheme.
std::pair<int, const char*> quant_fields(const Quantisation& quantisation);

inline constexpr const char* kDefaultTokenizerFile = "assets/tokenizer/rwkv_vocab_v20230424.json";

}  // namespace godwit::server::ai00
