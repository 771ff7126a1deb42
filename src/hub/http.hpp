#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "godwit/error.hpp"
#include "hub/config.hpp"

namespace godwit {

/// By name, in lower case.
using HttpHeaders = std::map<std::string, std::string>;

struct HttpRequest {
  std::string path;     ///< Below the endpoint, already escaped.
  std::string subject;  ///< What error messages say was asked for.
  std::chrono::milliseconds silence_limit;
  std::uint64_t offset = 0;  ///< Where in the content to begin.
  /// Called before any content if the server ignores the offset and begins at the start.
  std::function<void()> on_restart;
  /// If empty, only the headers are asked for.
  std::function<void(std::string_view)> on_content;
  /// Called for each answer that is no error, redirects included. True ends the request there.
  std::function<bool(const HttpHeaders&)> on_headers;
};

struct HttpFailure {
  Error error;  ///< With the cause and a remedy.
  /// Whether the connection broke, so that a retry may succeed.
  bool transient = false;
  long status = 0;      ///< Of the server's answer, if that was a refusal.
  HttpHeaders headers;  ///< Likewise.
};

/// One request, through redirects and any proxy that the environment names. An exception from a
/// callback ends the transfer and is passed on. retry.hpp has what most callers want.
[[nodiscard]] std::optional<HttpFailure> http_send(const HubConfig& config,
                                                   const HttpRequest& request);

/// Percent-encodes all that a URL's path does not allow; slashes stay.
std::string escape_path(std::string_view path);

}  // namespace godwit
