#include "base/url.hpp"

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "base/ascii.hpp"

namespace godwit {

std::optional<Url> parse_url(std::string_view text) {
  const auto url = boost::urls::parse_uri(text);
  if (!url || !url->has_authority()) return std::nullopt;
  // Boost 1.81 takes the "x" of "host:80x" for a path.
  if (!url->encoded_path().empty() && !url->is_path_absolute()) return std::nullopt;
  return Url{.scheme = lower_case(url->scheme()),
             .user = url->user(),
             .password = url->has_password() ? std::optional(url->password()) : std::nullopt,
             .host = url->host_address(),
             .port = url->port(),
             .authority = std::string(url->encoded_host_and_port()),
             .path = url->path(),
             .has_query_or_fragment = url->has_query() || url->has_fragment()};
}

std::optional<std::string> percent_decode(std::string_view text, Plus plus) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) return std::nullopt;
  return encoded->decode({plus == Plus::Space});
}

std::string percent_encode(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace godwit
