#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/http/message.hpp"

namespace godwit::server {

/// Who is calling.
struct Caller {
  /// The index of the caller's key in ListenSettings::api_keys. Unset if the server has no keys.
  std::optional<std::size_t> api_key;
  /// The answer to this caller if it asks for what only an administrator may do. Unset for an
  /// administrator.
  std::optional<http::Refusal> admin_refusal = http::Refusal(403, "this needs an administrator.");
};

/// Compares in constant time.
bool same_secret(std::string_view a, std::string_view b);

/// The index of the key that the request bears, or nothing if `keys` is empty. Throws a Refusal
/// with 401 for a missing or wrong key.
std::optional<std::size_t> match_api_key(std::span<const std::string> keys,
                                         const http::Request& request);

}  // namespace godwit::server
