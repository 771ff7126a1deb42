#include "server/ai00/config.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "server/ai00/config_models.hpp"
#include "server/ai00/config_schema.hpp"
#include "server/core/caller.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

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

void take_server(const Json& table, Settings& settings) {
  take(table, "models_dir", settings.models_folder);
  take(table, "max_loaded", settings.max_loaded);
  take(table, "data_dir", settings.data_folder);
  take(table, "keep_responses", settings.keep_responses);
  take(table, "log_level", settings.log.level);
  settings.log.json = table.value("log_format", "") == "json";
}

Settings settings_of(const Json& config, const Warn& warn) {
  Settings settings{.listen = listen_settings(config["listen"]), .admin = admin_settings(config)};
  take_models(config, settings, warn);
  const Json limits = config.value("limits", Json::object());
  for_each_limit(settings.limits,
                 [&](const LimitOption& option, auto& field) { take(limits, option.key, field); });
  if (config.contains("server")) take_server(config["server"], settings);
  if (config.contains("web")) take(config["web"], "path", settings.web_archive);
  return settings;
}

}  // namespace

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
