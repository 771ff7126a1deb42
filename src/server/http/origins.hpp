#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/message.hpp"

// A browser sends a page's requests to any address, loopback included. These rules keep web pages
// from using a server that was not meant for them.

namespace godwit::http {

struct OriginRules {
  /// Allowed besides the server's own origin, those on loopback, and those of extensions and
  /// desktop apps. Each is as parse_origin() gives it.
  std::vector<std::string> origins;
  /// The names allowed in Host besides loopback's. Each is as parse_host() gives it.
  std::vector<std::string> hosts;
  /// Elsewhere any Host is answered, but a page under a name that is not allowed is not the
  /// server's own.
  bool on_loopback = true;

  /// Why the request may not be served, if it may not.
  [[nodiscard]] std::optional<Refusal> refusal(const Request& request) const;
};

/// The item of either list that allows everything.
inline constexpr const char* kAny = "*";

inline constexpr const char* kOriginRefused = "origin_not_allowed";
inline constexpr const char* kHostRefused = "host_not_allowed";

/// "*", "null" or SCHEME://HOST[:PORT], spelt as a browser would send it.
std::optional<std::string> parse_origin(std::string_view text);
/// "*" or the host of HOST[:PORT], in lower case.
std::optional<std::string> parse_host(std::string_view text);

// What those two expect, for error messages.
inline constexpr const char* kOriginForm = "an origin such as https://example.org, or *";
inline constexpr const char* kHostForm = "a host's name such as example.org, or *";

/// Whether it is "localhost" or a loopback address. Another name that resolves to this machine
/// proves nothing, because of DNS rebinding.
bool is_loopback_host(std::string_view host);
/// Whether a URL, or an origin, has the host and port that the request was sent to.
bool is_own_url(std::string_view text, const Request& request);

}  // namespace godwit::http
