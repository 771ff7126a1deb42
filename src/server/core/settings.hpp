#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "godwit/engine.hpp"
#include "godwit/model.hpp"
#include "server/core/limits.hpp"
#include "server/core/log.hpp"

namespace godwit::server {

/// A tuned or saved state that requests can name by its id.
struct StateFile {
  std::filesystem::path path;
  std::string name;  ///< If empty, the file's name.
  std::string id;    ///< If empty, a random UUID.
  bool is_default = false;
  bool from_flag = false;

  [[nodiscard]] std::string label() const { return name.empty() ? path.filename().string() : name; }
};

struct GrammarSettings {
  bool enable_bytes_cache = true;
  std::string start_nonterminal = "start";
};

/// For the chats that set no sampler of their own.
struct SamplingDefaults {
  std::optional<Sampling> sampling;  ///< Unset for the model's advised settings.
  std::optional<std::uint64_t> seed;
};

/// One model to serve.
struct ModelSettings {
  std::string name;  ///< A name or path; empty for Godwit's default model.
  /// Its `device` may be a list with commas, and each of those gets a replica.
  ModelOptions options;
  EngineOptions engine;
  std::vector<StateFile> states;
  GrammarSettings grammar;
  /// If set, it makes the model on that device, and `name` is not used.
  std::function<Model(const std::string& device)> make;
  std::string id;                    ///< What requests call it. If empty, its file's name.
  std::vector<std::string> aliases;  ///< Its other names; "*" is any.
  SamplingDefaults defaults;
  bool is_embedder = false;  ///< Whether it is the one of Config.toml's [embed].
};

/// Copies what makes sense for only one model: its names, its files and its chat template.
void copy_own_settings(const ModelSettings& from, ModelSettings& to);
/// The model of this name, with the other settings of `common`.
ModelSettings another_model(ModelSettings common, std::string name);

std::vector<std::string> split_devices(std::string_view list);
bool is_device_list(std::string_view list);

struct ListenSettings {
  std::string ip = "127.0.0.1";
  int port = 65530;  ///< 0 picks a free port.
  bool tls = false;
  std::filesystem::path certificate = "assets/certs/cert.pem";
  std::filesystem::path private_key = "assets/certs/key.pem";
  std::vector<std::string> api_keys;  ///< If not empty, inference routes need a key.
  http::OriginRules allowed;          ///< With keys, every origin is allowed.
};

struct AppKey {
  std::string id;
  std::string secret;
};

struct AdminSettings {
  std::string signing_secret;    ///< If empty, it is random, and tokens expire with the process.
  std::vector<AppKey> app_keys;  ///< Credentials that are exchanged for tokens.
  std::int64_t token_seconds = 86400;
  bool force_pass = false;  ///< Callers on this machine need no token.
  std::filesystem::path model_root = "assets/models";
};

struct Settings {
  ModelSettings model;  ///< The default one.
  std::vector<ModelSettings> further_models;
  std::filesystem::path models_folder;  ///< Empty for none.
  ModelSettings common;                 ///< For the models of that folder, and for downloads.
  int max_loaded = 0;                   ///< 0 is a few, or else all that are configured.
  /// Whether a flag, such as "--precision", was given. Flags for the model also apply to later
  /// loads.
  std::function<bool(const char*)> flag_given = [](const char*) { return false; };
  ListenSettings listen;
  AdminSettings admin;
  ServerLimits limits;
  std::filesystem::path web_archive;  ///< A zipped web UI; empty for none.
  std::filesystem::path data_folder;  ///< If empty, nothing can be stored.
  bool keep_responses = false;        ///< Whether stored responses are in the data folder too.
  LogSettings log;
};

/// If `model` has no name, the first of the further models takes its place.
void choose_default_model(Settings& settings);

}  // namespace godwit::server
