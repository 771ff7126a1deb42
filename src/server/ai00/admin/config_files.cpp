#include "server/ai00/admin/config_files.hpp"

#include <nlohmann/json.hpp>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "server/ai00/config_keys.hpp"
#include "server/ai00/config_schema.hpp"
#include "server/core/admin_gate.hpp"
#include "server/core/uuid.hpp"

namespace godwit::server::ai00 {
namespace {

using Pointer = Json::json_pointer;

/// The server warns of these keys when it starts from the file.
void ignore(const std::string& /*warning*/) {}

bool is_blank(const Json& text) { return text.get_ref<const std::string&>().empty(); }

[[noreturn]] void fail_unknown(const std::string& key) {
  fail(ErrorCode::InvalidArgument, "{} is withheld, but this file has none to keep. Give it.", key);
}

/// ai00's pages send back only the keys that ai00 has.
void keep_what_is_left_out(const Json& old, Json& config) {
  const auto keep = [&](const std::string& key) {
    const Pointer at(key);
    if (old.contains(at) && config[at].is_null()) config[at] = old[at];
  };
  for (const char* key : {"/listen/slot", "/listen/app_keys", "/listen/api_keys",
                          "/listen/allow_origins", "/listen/allow_hosts", "/listen/certificate",
                          "/listen/private_key", "/limits", "/models", "/server"})
    keep(key);
  for (const Key& key : keys_of_any_model()) {
    if (key.name == "token_chunk_size" || key.name == "max_batch") continue;  // ai00 has these.
    keep(fmt::format("/model/{}", key.name));
  }
  const Pointer address("/server/shared_cache");
  if (!config.contains(address) || config[address] != kWithheld) return;
  if (!old.contains(address)) fail_unknown("server.shared_cache");
  config[address] = old[address];
}

/// Both are complete [listen] tables.
void restore_secrets(const Json& old, Json& listen) {
  if (listen["slot"] == kWithheld && is_blank(old["slot"])) fail_unknown("listen.slot");
  if (listen["slot"] == kWithheld || is_blank(listen["slot"])) listen["slot"] = old["slot"];

  Json unused = old["app_keys"];  // An app may have several secrets, which keep their order.
  for (Json& key : listen["app_keys"]) {
    if (key["secret_key"] != kWithheld && !is_blank(key["secret_key"])) continue;
    const auto found = std::find_if(unused.begin(), unused.end(), [&](const Json& other) {
      return other["app_id"] == key["app_id"];
    });
    if (found == unused.end())
      fail_unknown("the secret_key of " + quote(key["app_id"].get<std::string>()));
    key = *found;
    unused.erase(found);
  }

  if (!listen.contains("api_keys")) return;
  Json keys = Json::array();
  for (const Json& key : listen["api_keys"]) {
    if (key != kWithheld) {
      keys.push_back(key);
    } else if (old.contains("api_keys")) {
      keys.insert(keys.end(), old["api_keys"].begin(), old["api_keys"].end());
    } else {
      fail_unknown("listen.api_keys");
    }
  }
  listen["api_keys"] = keys;
}

}  // namespace

Json load_config(const std::filesystem::path& file) {
  Json config = complete_config(read_toml(file), ignore);
  config["model"].erase("stop");
  for (Json& state : config["state"]) {
    state.emplace("name", nullptr);
    state.emplace("id", random_uuid());
  }
  config.emplace("web", nullptr);
  config.emplace("embed", nullptr);

  if (const Pointer address("/server/shared_cache"); config.contains(address))
    config[address] = kWithheld;  // It may hold a password.
  Json& listen = config["listen"];
  if (!is_blank(listen["slot"])) listen["slot"] = kWithheld;
  for (Json& key : listen["app_keys"]) key["secret_key"] = kWithheld;
  if (!listen.value("api_keys", Json()).empty()) listen["api_keys"] = Json::array({kWithheld});
  return config;
}

void save_config(const std::filesystem::path& file, Json config) {
  complete_config(config, ignore);  // Validates it, so the code below can trust its shape.
  config = with_keys_in_lower_case(config);
  const Json old = with_keys_in_lower_case(read_toml(file));
  keep_what_is_left_out(old, config);
  config = complete_config(config, ignore);
  restore_secrets(complete_config({{"listen", old.value("listen", Json())}}, ignore)["listen"],
                  config["listen"]);
  if (config["adapter"].is_string()) config["adapter"] = {{config["adapter"], Json::object()}};

  const std::string text = toml_text(config);
  AtomicFile output(file);
  output.write(std::as_bytes(std::span(text)));
  output.commit();
}

}  // namespace godwit::server::ai00
