#include "server/ai00/model_info.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "server/ai00/admin/listing.hpp"
#include "server/ai00/config_models.hpp"
#include "server/core/adapters.hpp"
#include "text/template_choice.hpp"

namespace godwit::server::ai00 {
namespace {

JsonText adapter_of(const ServedModel& served) {
  const std::string& selector = served.settings().options.device;
  if (selector == "auto") return "Auto";
  if (selector == "economical") return "Economical";
  if (const std::optional<int> index = adapter_index(selector)) return object({{"Manual", *index}});
  static const std::vector<DeviceInfo> adapters = list_adapters();
  return object(
      {{"Manual", std::ranges::find(adapters, served.model().device().id, &DeviceInfo::id) -
                      adapters.begin()}});
}

JsonText reload_of(const ServedModel& served, const ShowPath& show) {
  const ModelSettings& settings = served.settings();
  const ModelOptions& options = settings.options;
  Items loras;
  for (const Lora& lora : options.loras) {
    Members entry{{"path", show(lora.file)}};
    // Written as Config.toml's numbers are, so 1 is "1.0".
    if (const auto alpha = lora.blend.rules.back().alpha)
      entry.emplace_back("alpha", JsonText::of(*alpha));
    loras.emplace_back(entry);
  }
  Items states;
  for (const StateFile& state : settings.states) {
    states.push_back(object({{"path", show(state.path)},
                             {"name", text_or_null(state.name)},
                             {"id", state.id},
                             {"default", state.is_default}}));
  }
  const auto [quant, quant_type] = quant_fields(options.quantisation);
  const EngineStats stats = served.stats();
  Members reload{{"model_path", show(settings.name)},
                 {"lora", loras},
                 {"state", states},
                 {"quant", quant},
                 {"quant_type", quant_type},
                 {"precision", options.precision == Precision::Fp32 ? "Fp32" : "Fp16"},
                 {"token_chunk_size", stats.chunk_size},
                 {"max_batch", served.max_batch()},
                 {"embed_device", options.embed_on_cpu ? "Cpu" : "Gpu"},
                 {"tokenizer_path", show(options.tokenizer)},
                 {"bnf", object({{"enable_bytes_cache", settings.grammar.enable_bytes_cache},
                                 {"start_nonterminal", settings.grammar.start_nonterminal}})},
                 {"adapter", adapter_of(served)}};
  // ai00 has none of these fields, so they are sent only when set.
  if (!options.state.empty()) reload.emplace_back("initial_state", show(options.state));
  if (!options.draft.empty()) reload.emplace_back("draft", show(options.draft));
  if (!options.reranker.empty()) reload.emplace_back("reranker", show(options.reranker));
  if (options.chat_template)
    reload.emplace_back("chat_template", template_name(*options.chat_template));
  return reload;
}

}  // namespace

JsonText model_info_json(const ServedModel& served, const ShowPath& show) {
  Items states;
  for (const NamedState& state : served.states()->pinned())
    states.push_back(object({{"id", state.id}, {"name", state.name}}));
  return object({{"reload", reload_of(served, show)},
                 {"model", describe_model(served.model().info())},
                 {"states", states}});
}

JsonText adapters_json() {
  Items names;
  for (const DeviceInfo& device : list_adapters())
    names.emplace_back(fmt::format("{} ({})", device.name, device.backend));
  return names;
}

}  // namespace godwit::server::ai00
