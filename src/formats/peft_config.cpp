#include "formats/peft_config.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <nlohmann/json.hpp>

#include "base/quote.hpp"
#include "formats/json_object.hpp"

namespace godwit {
namespace {

using Json = nlohmann::json;

/// PEFT names each variant of LoRA `use_*` or `*_config`, so new ones are refused too.
bool changes_the_merge(std::string_view option) {
  constexpr auto kUnderstood = std::to_array<std::string_view>(
      {"use_dora", "use_rslora", "eva_config", "megatron_config", "runtime_config"});
  constexpr auto kOthers =
      std::to_array<std::string_view>({"alora_invocation_tokens", "layer_replication", "lora_bias",
                                       "target_parameters", "trainable_token_indices"});
  if (std::ranges::count(kUnderstood, option) > 0) return false;
  return option.starts_with("use_") || option.ends_with("_config") ||
         std::ranges::count(kOthers, option) > 0;
}

bool is_switched_on(const Json& value) { return !value.empty() && value != false; }

[[noreturn]] void refuse_option(const ByteSource& file, std::string_view option,
                                const Json& value) {
  fail(ErrorCode::Unsupported,
       "{} sets {} to {}, which changes how the adapter merges in a way that Godwit does not "
       "follow. Merge it with PEFT's merge_and_unload(), and load the result as the model.",
       file.name(), quote(option),
       value.is_string()       ? quote(value.get<std::string>())
       : value.is_structured() ? std::string("an ") + value.type_name()
                               : value.dump());
}

float alpha_in(const ByteSource& file, const Json& value) {
  if (!value.is_number() || !std::isfinite(value.get<float>()))
    fail_damaged(file, "it has an alpha that is not a number");
  return value.get<float>();
}

}  // namespace

PeftConfig read_peft_config(const ByteSource& file) {
  Json options = read_json_object(file, {0, file.size()}, "it");
  for (const auto& [option, value] : options.items()) {
    if (changes_the_merge(option) && is_switched_on(value)) refuse_option(file, option, value);
  }
  const auto allow = [&](const char* option, std::initializer_list<const char*> words) {
    const Json& value = options[option];
    if (value.is_string() && std::ranges::count(words, value.get<std::string>()) == 0)
      refuse_option(file, option, value);
  };
  const Json& start = options["init_lora_weights"];
  PeftConfig config{.name = file.name(),
                    .rank_stabilised = options["use_rslora"] == true,
                    .pissa = start.is_string() && start.get<std::string>().starts_with("pissa"),
                    .miss_mini = options["init_weights"] == "mini"};
  allow("peft_type", {"LORA", "MISS", "BONE"});
  allow("init_weights", {"mini"});
  // The other initialisations change the model's own matrices.
  if (!config.pissa) allow("init_lora_weights", {"gaussian", "eva", "orthogonal"});

  if (options["r"].is_number_integer() && options["rank_pattern"].empty())
    config.rank = options["r"].get<int>();
  if (!options["lora_alpha"].is_null()) config.alpha = alpha_in(file, options["lora_alpha"]);
  for (const auto& [pattern, alpha] : options["alpha_pattern"].items())
    config.alpha_patterns.emplace_back(pattern, alpha_in(file, alpha));
  return config;
}

}  // namespace godwit
