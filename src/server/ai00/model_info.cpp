#include "server/ai00/model_info.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "server/adapters.hpp"
#include "server/admin/listing.hpp"
#include "server/config_schema.hpp"
#include "text/template_choice.hpp"

namespace godwit::server::ai00 {
namespace {

Json adapter_of(const ServedModel& served) {
  const std::string& selector = served.settings().options.device;
  if (selector == "auto") return "Auto";
  if (selector == "economical") return "Economical";
  if (const std::optional<int> index = adapter_index(selector)) return {{"Manual", *index}};
  static const std::vector<DeviceInfo> adapters = list_adapters();
  return {{"Manual", std::ranges::find(adapters, served.model().device().id, &DeviceInfo::id) -
                         adapters.begin()}};
}

Json reload_of(const ServedModel& served) {
  const ModelSettings& settings = served.settings();
  const ModelOptions& options = settings.options;
  Json loras = Json::array();
  for (const Lora& lora : options.loras) {
    loras.push_back({{"path", lora.file.string()}});
    if (const auto alpha = lora.blend.rules.back().alpha) loras.back()["alpha"] = *alpha;
  }
  Json states = Json::array();
  for (const StateFile& state : settings.states) {
    states.push_back({{"path", state.path.string()},
                      {"name", state.name.empty() ? Json() : Json(state.name)},
                      {"id", state.id},
                      {"default", state.is_default}});
  }
  const auto [quant, quant_type] = quant_fields(options.quantisation);
  const EngineStats stats = served.stats();
  Json reload{{"model_path", settings.name},
              {"lora", loras},
              {"state", states},
              {"quant", quant},
              {"quant_type", quant_type},
              {"precision", options.precision == Precision::Fp32 ? "Fp32" : "Fp16"},
              {"token_chunk_size", stats.chunk_size},
              {"max_batch", stats.max_batch},
              {"embed_device", options.embed_on_cpu ? "Cpu" : "Gpu"},
              {"tokenizer_path", options.tokenizer.string()},
              {"bnf",
               {{"enable_bytes_cache", settings.grammar.enable_bytes_cache},
                {"start_nonterminal", settings.grammar.start_nonterminal}}},
              {"adapter", adapter_of(served)}};
  // ai00 has neither, so its clients meet them only where they are in use.
  if (!options.state.empty()) reload["initial_state"] = options.state.string();
  if (options.chat_template) reload["chat_template"] = template_name(*options.chat_template);
  return reload;
}

}  // namespace

std::string model_info_json(const ServedModel& served) {
  Json states = Json::array();
  for (const NamedState& state : served.states()->configured())
    states.push_back({{"id", state.id}, {"name", state.name}});
  return dump({{"reload", reload_of(served)},
               {"model", admin::describe_model(served.model().info())},
               {"states", states}});
}

std::string adapters_json() {
  Json names = Json::array();
  for (const DeviceInfo& device : list_adapters())
    names.push_back(fmt::format("{} ({})", device.name, device.backend));
  return dump(names);
}

}  // namespace godwit::server::ai00
