#include "hub/config.hpp"

#include <fstream>
#include <sstream>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/system.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;

/// The first of these variables that is set. Expands "~/", which container files leave as it is.
std::optional<fs::path> path_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto value = environment(name);
    if (!value) continue;
    const auto home = environment("HOME");
    return home && value->starts_with("~/") ? fs::path(*home) / value->substr(2) : fs::path(*value);
  }
  return std::nullopt;
}

std::optional<fs::path> hugging_face_home() {
  if (auto folder = path_variable({"HF_HOME"})) return folder;
  if (const auto folder = path_variable({"XDG_CACHE_HOME"})) return *folder / "huggingface";
  if (const auto folder = path_variable({"HOME"})) return *folder / ".cache" / "huggingface";
  return std::nullopt;
}

fs::path find_cache() {
  if (const auto folder = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"})) return *folder;
  if (const auto home = hugging_face_home()) return *home / "hub";
  fail(ErrorCode::InvalidArgument,
       "there is no place for the model cache, since HOME is not set. Set HF_HOME to a folder.");
}

bool is_switched_on(const char* name) {
  const std::string value = lower_case(environment(name).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// One word, so that a stray line end cannot get into a request's headers.
std::string find_token() {
  std::string token;
  if (const auto value = environment("HF_TOKEN")) {
    std::istringstream(*value) >> token;
  } else if (const auto file = path_variable({"HF_TOKEN_PATH"})) {
    std::ifstream(*file) >> token;
  } else if (const auto home = hugging_face_home()) {
    std::ifstream(*home / "token") >> token;
  }
  return token;
}

}  // namespace

HubConfig HubConfig::from_environment() {
  HubConfig config;
  config.endpoint = environment("HF_ENDPOINT").value_or(config.endpoint);
  config.endpoint.erase(config.endpoint.find_last_not_of('/') + 1);
  if (!is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) config.token = find_token();
  config.cache = find_cache();
  config.offline = is_switched_on("HF_HUB_OFFLINE");
  config.ca_bundle =
      path_variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}).value_or("");
  config.ca_folder = path_variable({"SSL_CERT_DIR"}).value_or("");
  int seconds = 0;
  std::istringstream(environment("HF_HUB_DOWNLOAD_TIMEOUT").value_or("")) >> seconds;
  if (seconds > 0) config.download_timeout = std::chrono::seconds(seconds);
  return config;
}

}  // namespace godwit
