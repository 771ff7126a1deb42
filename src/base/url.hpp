#pragma once

#include <optional>
#include <string>
#include <string_view>

// Boost.URL takes seconds to compile, so only url.cpp includes it.

namespace godwit {

/// The parts of an absolute URL, with percent escapes decoded.
struct Url {
  std::string scheme;  ///< In lower case.
  std::string user;
  std::optional<std::string> password;
  std::string host;       ///< An IPv6 address has no brackets.
  std::string port;       ///< Empty if there is none.
  std::string authority;  ///< The host and the port as written, without user or password.
  std::string path;
  bool has_query_or_fragment = false;
};

/// Nothing unless the text follows RFC 3986 and has "//" after its scheme.
std::optional<Url> parse_url(std::string_view text);

enum class Plus { Literal, Space };

/// Nothing if a % lacks its two hexadecimal digits.
std::optional<std::string> percent_decode(std::string_view text, Plus plus = Plus::Literal);
std::string percent_encode(std::string_view text);

}  // namespace godwit
