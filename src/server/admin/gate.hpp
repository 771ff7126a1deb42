#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/config.hpp"
#include "server/http/message.hpp"

namespace godwit::server::admin {

/// What config/load shows in place of a secret.
inline constexpr const char* kWithheld = "<withheld>";

/// What a caller needs for the admin routes: nothing, a token, or a server that is set up for them.
enum class Access { Open, Token, Closed };

/// Decides who is an administrator.
class Gate {
 public:
  /// Drops each secret that is empty or that ai00 has published, and tells `warn`.
  Gate(AdminSettings settings, const Warn& warn);

  /// A token, if this is an app's id and secret.
  [[nodiscard]] std::optional<std::string> exchange(const std::string& app_id,
                                                    std::string_view secret) const;

  /// Throws a Refusal: 401 without a token, and 403 for a bad one or a page of another origin.
  void admit(const http::Request& request) const;
  [[nodiscard]] Access access(const http::Request& request) const;

 private:
  AdminSettings settings_;
};

/// Throws a Refusal with 403 if a browser says that a page of another origin made the request.
void refuse_other_origins(const http::Request& request);

}  // namespace godwit::server::admin
