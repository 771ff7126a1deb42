#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/http/message.hpp"

namespace godwit::server {

/// Who is calling.
struct Caller {
  /// Owns whatever the caller leaves on the server. It is a digest of the API key, so it is the
  /// same on every replica. Empty if the server has no keys.
  std::string tenant;
  /// The answer to this caller if it asks for what only an administrator may do. Unset for an
  /// administrator.
  std::optional<http::Refusal> admin_refusal = http::Refusal(403, "this needs an administrator.");
};

/// Compares in constant time.
bool same_secret(std::string_view a, std::string_view b);

/// A refusal with 401, unless the request bears one of the keys or there are none.
std::optional<http::Refusal> api_key_refusal(std::span<const std::string> keys,
                                             const http::Request& request);

/// The request's Caller::tenant. Throws api_key_refusal().
std::string tenant_of(std::span<const std::string> keys, const http::Request& request);

/// Whether a key is empty, or only white space.
bool is_blank_key(std::string_view key);

}  // namespace godwit::server
