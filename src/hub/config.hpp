#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

namespace godwit {

struct HubConfig {
  std::string endpoint = "https://huggingface.co";  ///< Without a slash at the end.
  std::string token;                                ///< Sent to the endpoint's host alone.
  std::filesystem::path cache;                      ///< In the layout of huggingface_hub.
  bool offline = false;                             ///< Never use the network.
  std::filesystem::path ca_bundle;                  ///< Empty for the system's certificates.
  std::filesystem::path ca_folder;                  ///< Likewise.
  /// How long the hub may take to connect, or stay silent when asked for a list of files.
  std::chrono::milliseconds answer_timeout{5'000};
  /// How long a download may stay silent.
  std::chrono::milliseconds download_timeout{10'000};
  /// Before a request is first repeated. The pause then doubles, up to eight times this.
  std::chrono::milliseconds retry_pause{1'000};
  /// Told of each pause before a retry. May be empty.
  std::function<void(const std::string&)> notify;

  /// Reads the variables that docs/models.md lists.
  static HubConfig from_environment();
};

}  // namespace godwit
