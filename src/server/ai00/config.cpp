#include "server/ai00/config.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/integer.hpp"
#include "base/quote.hpp"
#include "server/ai00/config_schema.hpp"
#include "server/ai00/paths.hpp"
#include "server/core/adapters.hpp"
#include "server/core/caller.hpp"
#include "server/core/model_files.hpp"
#include "server/core/uuid.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

template <class T>
void take(const Json& table, const char* key, T& target) {
  if (table.contains(key)) target = table[key].get<T>();
}

std::string device_of(const Json& adapter) {
  if (adapter.is_object()) return adapter_selector(adapter["Manual"]);
  return adapter == "Auto" ? "auto" : "economical";
}

Quantisation quantisation_of(const Json& request, const Warn& warn) {
  const int layers = request["quant"];
  const std::string type = request["quant_type"];
  if (layers > 0 && type == "None") warn("quant has no effect while quant_type is None.");
  const auto as = [&](const char* scheme) { return type == scheme ? layers : 0; };
  return {.int8 = as("Int8"), .nf4 = as("NF4"), .sf4 = as("SF4"), .int6 = as("Int6")};
}

/// The part of a complete configuration that a load request also has.
Json load_request_of(const Json& config) {
  Json request = config["model"];
  request["model_path"] = config["model"]["name"];
  request["tokenizer_path"] = config["tokenizer"]["path"];
  for (const char* key : {"lora", "state", "bnf", "adapter"}) request[key] = config[key];
  return request;
}

std::vector<std::string> parsed_list(const Json& listen, const char* key,
                                     std::optional<std::string> (*parse)(std::string_view),
                                     const char* expected) {
  std::vector<std::string> items;
  take(listen, key, items);
  for (std::string& item : items) {
    const std::optional<std::string> parsed = parse(item);
    if (!parsed)
      fail(ErrorCode::InvalidArgument, "listen.{} holds {}, but expected {}.", key, quote(item),
           expected);
    item = *parsed;
  }
  return items;
}

ListenSettings listen_settings(const Json& table) {
  if (table["acme"]) {
    fail(ErrorCode::Unsupported,
         "listen.acme is true, but Godwit does not obtain certificates. Put a reverse proxy such "
         "as Caddy or nginx in front of it, or set listen.tls with a certificate of your own.");
  }
  ListenSettings listen{table["ip"], table["port"], table["tls"] || table["domain"] != "local"};
  take(table, "certificate", listen.certificate);
  take(table, "private_key", listen.private_key);
  take(table, "api_keys", listen.api_keys);
  if (std::ranges::any_of(listen.api_keys, is_blank_key))
    fail(ErrorCode::InvalidArgument, "listen.api_keys holds an empty key. Remove or fill it.");
  listen.allowed = {parsed_list(table, "allow_origins", http::parse_origin, http::kOriginForm),
                    parsed_list(table, "allow_hosts", http::parse_host, http::kHostForm)};
  return listen;
}

AdminSettings admin_settings(const Json& config) {
  const Json& listen = config["listen"];
  AdminSettings admin{.signing_secret = listen["slot"],
                      .token_seconds = listen["expire_sec"],
                      .force_pass = listen["force_pass"],
                      .model_root = config["model"]["path"].get<std::string>()};
  for (const Json& key : listen["app_keys"])
    admin.app_keys.push_back({key["app_id"], key["secret_key"]});
  return admin;
}

void take_limits(const Json& table, ServerLimits& limits, EngineOptions& engine) {
  for_each_limit(limits,
                 [&](const LimitOption& option, auto& field) { take(table, option.key, field); });
  take(table, "queue", engine.max_queue);
  if (table.contains("device_cache_bytes"))
    take(table, "device_cache_bytes", engine.device_cache_bytes.emplace());
  if (table.contains("host_cache_bytes"))
    take(table, "host_cache_bytes", engine.host_cache_bytes.emplace());
  if (table.contains("parking_bytes")) take(table, "parking_bytes", engine.parking_bytes.emplace());
}

Settings settings_of(const Json& config, const Warn& warn) {
  Settings settings{.listen = listen_settings(config["listen"]), .admin = admin_settings(config)};
  settings.model = model_settings(load_request_of(config), settings.admin.model_root, warn);
  if (config.contains("limits"))
    take_limits(config["limits"], settings.limits, settings.model.engine);
  if (config.contains("web")) take(config["web"], "path", settings.web_archive);
  return settings;
}

}  // namespace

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
  if ((!options.loras.empty() || request["quant"] > 0) && is_saved_model(model.name)) {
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

Settings read_config(const fs::path& file, const Warn& warn) {
  const Json given = read_toml(file);
  const Warn warn_of_file = [&](const std::string& text) { warn(file.string() + ": " + text); };
  try {
    return settings_of(complete_config(given, warn_of_file), warn_of_file);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", file.string(), error.what());
  }
}

}  // namespace godwit::server::ai00
