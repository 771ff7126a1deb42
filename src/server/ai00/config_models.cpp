#include "server/ai00/config_models.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/integer.hpp"
#include "base/quote.hpp"
#include "engine/sampling_options.hpp"
#include "hub/layout.hpp"
#include "hub/names.hpp"
#include "server/ai00/paths.hpp"
#include "server/core/adapters.hpp"
#include "server/core/model_files.hpp"
#include "server/core/uuid.hpp"
#include "store/address.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

std::string device_of(const Json& adapter) {
  if (adapter.is_object()) return adapter_selector(adapter["Manual"]);
  return adapter == "Auto" ? "auto" : "economical";
}

Quantisation quantisation_of(const Json& request, const Warn& warn) {
  const int layers = request["quant"];
  const std::string type = request["quant_type"];
  if (layers > 0 && type == "None") warn("quant has no effect while quant_type is None.");
  const auto as = [&](const char* scheme) { return type == scheme ? layers : 0; };
  return {.int8 = as("Int8"),
          .nf4 = request.value("quant_nf4", as("NF4")),
          .sf4 = request.value("quant_sf4", as("SF4")),
          .int6 = request.value("quant_int6", as("Int6"))};
}

template <class T>
void take_optional(const Json& table, const char* key, std::optional<T>& target) {
  if (table.contains(key)) target = table[key].get<T>();
}

/// A file in the folder, or failing that, a name that -m takes.
std::string model_in(const fs::path& root, const std::string& name) {
  const fs::path path = path_in(root, name);
  std::error_code ignored;
  return (name == "demo" || is_hub_name(name)) && !fs::exists(path, ignored) ? name : path.string();
}

SamplingDefaults sampling_of(const Json& table) {
  Sampling sampling;
  for_each_sampling_option(sampling, [&](const SamplingOption& option, auto& field) {
    if (!table.contains(option.name)) return;
    const Json& value = table[option.name];
    Overloads{
        [&]<class T>(T& plain) { plain = value.get<T>(); },
        [&]<class T>(std::optional<T>& number) { number = value.get<T>(); },
        [&](std::optional<Mirostat>& mirostat) {
          mirostat = {value.get<float>(), table.value("mirostat_rate", Mirostat().rate)};
        },
        [&](LogitBias& bias) {
          for (const Json& entry : value)
            bias[entry["token"].get<int>()] = entry["bias"].get<float>();
        },
    }(field);
  });
  check_sampling(sampling, std::numeric_limits<int>::max());
  const bool sets_sampler = table.size() > table.count("seed");
  return {sets_sampler ? std::optional(sampling) : std::nullopt, sampling.seed};
}

void take_engine(const Json& config, const Json& table, EngineOptions& engine) {
  for (const Json& limits : {config.value("limits", Json::object()), table}) {
    take(limits, "queue", engine.max_queue);
    take_optional(limits, "device_cache_bytes", engine.device_cache_bytes);
    take_optional(limits, "host_cache_bytes", engine.host_cache_bytes);
    take_optional(limits, "parking_bytes", engine.parking_bytes);
  }
  if (table.value("speculate", "") == "Off") engine.speculate = Speculation::Off;
  const Json server = config.value("server", Json::object());
  SharedCacheOptions& shared = engine.shared_cache;
  take(server, "shared_cache", shared.address);
  take(server, "shared_cache_bytes", shared.bytes);
  take(server, "shared_cache_timeout", shared.timeout_seconds);
  take(server, "shared_cache_tokens", shared.least_tokens);
  if (!shared.address.empty()) store::parse_address(shared.address);
}

void take_options(const Json& table, const fs::path& root, ModelOptions& options) {
  if (table.contains("device")) {
    options.device = lower_case(table["device"].get<std::string>());
    if (!is_device_list(options.device)) {
      fail(ErrorCode::InvalidArgument,
           "a model's device must be auto, economical, cpu, cuda[:N] or webgpu[:N], or several "
           "with commas, but it is {}.",
           quote(options.device));
    }
  }
  take(table, "threads", options.threads);
  take(table, "instruction_set", options.instruction_set);
  take(table, "gpu_layers", options.gpu_layers);
  if (table.contains("state_precision"))
    options.state_precision =
        table["state_precision"] == "Fp32" ? Precision::Fp32 : Precision::Fp16;
  if (const std::string draft = table.value("draft", ""); !draft.empty())
    options.draft = model_in(root, draft);
  if (const std::string reranker = table.value("reranker", ""); !reranker.empty())
    options.reranker = model_in(root, reranker);
  if (const std::string state = table.value("initial_state", ""); !state.empty())
    options.state = path_in(root, state);
  if (table.contains("template"))
    options.chat_template = ChatTemplate::named(table["template"].get<std::string>());
  options.speakers = {table.value("system_name", ""), table.value("user_name", ""),
                      table.value("assistant_name", "")};
  std::ignore = ChatTemplate().with(options.speakers);
}

/// `table` is [model] or one of [[models]], with its `lora`, `state` and `tokenizer` in it.
ModelSettings model_of(const Json& config, Json table, const Warn& warn) {
  const fs::path root = table["path"].get<std::string>();
  const std::string name = table["name"];
  table["model_path"] = name;
  table["tokenizer_path"] = table.value("tokenizer", "");
  for (const char* key : {"bnf", "adapter"}) table[key] = config[key];
  ModelSettings model = model_settings(table, root, warn);
  if (!name.empty()) model.name = model_in(root, name);
  take(table, "id", model.id);
  take(table, "aliases", model.aliases);
  take_options(table, root, model.options);
  take_engine(config, table, model.engine);
  if (table.contains("sampling")) model.defaults = sampling_of(table["sampling"]);
  return model;
}

/// [model] without what makes sense for only one model.
Json common_table(Json table) {
  for (const char* key : {"id", "aliases", "draft", "reranker", "initial_state", "template",
                          "system_name", "user_name", "assistant_name"})
    table.erase(key);
  table.update({{"name", ""}, {"lora", Json::array()}, {"state", Json::array()}});
  return table;
}

/// The file or name of an RWKV embedder in [embed], or an empty string. ai00 names ONNX models
/// there.
std::string embedder_in(const Json& embed, const Warn& warn) {
  std::string found;
  for (const char* key : {"model", "name"}) {
    if (!embed.contains(key)) continue;
    const std::string name = embed[key].is_string() ? embed[key].get<std::string>() : "";
    if (found.empty() && (is_hub_name(name) || is_checkpoint(name))) {
      found = name;
    } else {
      warn(fmt::format(
          "embed.{} has no effect: Godwit takes one RWKV embedder, such as rwkv7-emb-0.1b.", key));
    }
  }
  if (found.empty() && embed.contains("reranker"))
    fail(ErrorCode::InvalidArgument,
         "embed.reranker needs its embedder. Name that in embed.model.");
  return found;
}

}  // namespace

void take_models(const Json& config, Settings& settings, const Warn& warn) {
  Json first = config["model"];
  first.update({{"lora", config["lora"]},
                {"state", config["state"]},
                {"tokenizer", config["tokenizer"]["path"]}});
  settings.model = model_of(config, first, warn);
  const Json common = common_table(config["model"]);
  settings.common = model_of(config, common, [](const std::string&) {});
  for (const Json& entry : config.value("models", Json::array())) {
    if (entry["name"].get<std::string>().empty())
      fail(ErrorCode::InvalidArgument, "one of [[models]] has an empty name. Name its file.");
    Json table = common;
    // Its own quantisation replaces all of the common one.
    if (entry.contains("quant") || entry.contains("quant_type")) {
      for (const char* key : {"quant_int6", "quant_nf4", "quant_sf4"}) table.erase(key);
    }
    table.update(entry);
    if (entry.value("quant_type", "") == "None") table["quant"] = entry.value("quant", 0);
    settings.further_models.push_back(model_of(config, table, warn));
  }
  const Json embed = config.value("embed", Json::object());
  if (const std::string name = embedder_in(embed, warn); !name.empty()) {
    // The chat model's quantisation and vocabulary are not for it.
    Json table = common;
    for (const char* key : {"quant_int6", "quant_nf4", "quant_sf4", "gpu_layers"}) table.erase(key);
    table.update({{"name", name}, {"reranker", embed.value("reranker", "")}, {"quant", 0}});
    settings.further_models.push_back(model_of(config, table, warn));
    settings.further_models.back().is_embedder = true;
  }
}

StateFile state_file(const Json& state, const fs::path& root) {
  return {path_in(root, state["path"]), state.value("name", ""), state.value("id", random_uuid()),
          state["default"]};
}

std::pair<int, const char*> quant_fields(const Quantisation& quantisation) {
  if (quantisation.sf4 > 0) return {quantisation.sf4, "SF4"};
  if (quantisation.nf4 > 0) return {quantisation.nf4, "NF4"};
  if (quantisation.int6 > 0) return {quantisation.int6, "Int6"};
  return {quantisation.int8, quantisation.int8 > 0 ? "Int8" : "None"};
}

ModelSettings model_settings(const Json& request, const fs::path& root, const Warn& warn) {
  ModelSettings model;
  if (const std::string name = request["model_path"]; !name.empty())
    model.name = path_in(root, name).string();
  take(request, "max_batch", model.engine.max_batch);
  model.grammar = {request["bnf"]["enable_bytes_cache"], request["bnf"]["start_nonterminal"]};

  ModelOptions& options = model.options;
  options.device = device_of(request["adapter"]);
  options.embed_on_cpu = request.value("embed_device", "") == "Cpu";
  if (request.contains("token_chunk_size")) {
    options.token_chunk_size =
        static_cast<int>(round_up(std::max(request["token_chunk_size"].get<int>(), 1), 32));
  }
  options.precision = request["precision"] == "Fp32" ? Precision::Fp32 : Precision::Fp16;
  options.quantisation = quantisation_of(request, warn);
  for (const Json& lora : request["lora"]) {
    Lora& added = options.loras.emplace_back(Lora{path_in(root, lora["path"])});
    if (lora.contains("alpha")) added.blend = LoraBlend::preset(lora["alpha"].get<float>());
  }
  // A saved model has its LoRAs merged, so a configuration that still lists them must not apply
  // them again.
  if ((!options.loras.empty() || request["quant"] > 0 ||
       quant_fields(options.quantisation).first > 0) &&
      is_saved_model(model.name)) {
    warn(fmt::format("lora and quant are ignored, since {} is a saved model.", model.name));
    options.loras.clear();
    options.quantisation = {};
  }

  take(request, "tokenizer_path", options.tokenizer);
  // The default vocabulary is built in, so its file need not exist.
  if (std::error_code ignored;
      options.tokenizer == kDefaultTokenizerFile && !fs::exists(options.tokenizer, ignored)) {
    options.tokenizer.clear();
  }

  std::set<std::string> ids;
  for (const Json& entry : request["state"]) {
    const StateFile& state = model.states.emplace_back(state_file(entry, root));
    if (!state.id.empty() && !ids.insert(canonical_id(state.id)).second) {
      fail(ErrorCode::InvalidArgument, "two states have the id {}. Give each its own.",
           quote(state.id));
    }
  }
  return model;
}

}  // namespace godwit::server::ai00
