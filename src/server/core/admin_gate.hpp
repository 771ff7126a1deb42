#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/core/settings.hpp"
#include "server/http/message.hpp"

namespace godwit::server {

/// What config/load shows in place of a secret.
inline constexpr const char* kWithheld = "<withheld>";

/// Whether the admin routes are open to a caller, need a token, or are not set up.
enum class AdminAccess { Open, Token, Closed };

/// Decides who is an administrator.
class AdminGate {
 public:
  /// Drops, with a warning, each secret that is empty or that ai00 has published as a sample.
  explicit AdminGate(AdminSettings settings, std::vector<std::string> api_keys = {});

  /// A token, if this is an app's id and secret.
  [[nodiscard]] std::optional<std::string> exchange(const std::string& app_id,
                                                    std::string_view secret) const;

  /// Nothing for an administrator. Otherwise 401 without a token, and 403 for a bad token or a page
  /// of another origin. force_pass waives the token, but not the API key.
  [[nodiscard]] std::optional<http::Refusal> refusal(const http::Request& request) const;
  [[nodiscard]] AdminAccess access(const http::Request& request) const;

 private:
  AdminSettings settings_;
  std::vector<std::string> api_keys_;
};

/// A refusal with 403 if a browser says that a page of another origin made the request.
std::optional<http::Refusal> cross_origin_refusal(const http::Request& request);

}  // namespace godwit::server
