#include "server/http/origins.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/ascii.hpp"
#include "base/quote.hpp"
#include "base/url.hpp"

namespace godwit::http {
namespace {

bool lists(const std::vector<std::string>& allowed, const std::optional<std::string>& item) {
  return std::ranges::any_of(allowed,
                             [&](const std::string& one) { return one == kAny || one == item; });
}

/// Nobody can register a name under "localhost".
bool is_local_name(std::string_view host) {
  return is_loopback_host(host) || host.ends_with(".localhost");
}

/// Whether anyone could own the name, and point it at this server for DNS rebinding.
bool is_public_name(std::string_view host) {
  constexpr std::array<std::string_view, 5> kPrivate{".localhost", ".local", ".lan", ".internal",
                                                     ".home.arpa"};
  const bool is_address = host.find(':') != std::string_view::npos ||
                          host.find_first_not_of("0123456789.") == std::string_view::npos;
  return !is_address && host.find('.') != std::string_view::npos &&
         std::ranges::none_of(kPrivate,
                              [host](std::string_view end) { return host.ends_with(end); });
}

/// A URL without what follows its host and port, which need not be valid.
std::string_view origin_part(std::string_view url) {
  const std::size_t slashes = url.find("://");
  return slashes == std::string_view::npos ? url
                                           : url.substr(0, url.find_first_of("/?#", slashes + 3));
}

/// No site on the web can give its pages another scheme than these.
bool is_on_this_machine(std::string_view origin) {
  constexpr std::array<std::string_view, 5> kWeb{"http", "https", "ftp", "ipfs", "ipns"};
  const std::optional<Url> url = parse_url(origin);
  return url && (std::ranges::find(kWeb, url->scheme) == kWeb.end() ||
                 is_local_name(lower_case(url->host)));
}

/// The origin of the page behind a request, or "null" if the browser hides it. Following a link
/// counts as the user's own request.
std::optional<std::string_view> page_behind(const Request& request) {
  // The browser's own verdict comes first, because a proxy may have rewritten Host.
  const std::string_view site = request.header("sec-fetch-site").value_or("none");
  if (site == "same-origin") return std::nullopt;
  if (const auto origin = request.header("origin")) return origin;
  // A GET for an image or a script has no Origin.
  if (site == "none" || request.header("sec-fetch-mode") != "no-cors") return std::nullopt;
  return origin_part(request.header("referer").value_or("null"));
}

}  // namespace

std::optional<Refusal> OriginRules::refusal(const Request& request) const {
  // Every browser sends a Host.
  const std::string_view given = request.header("host").value_or("");
  const std::optional<std::string> host = parse_host(given);
  const bool is_listed = lists(hosts, host);
  if (on_loopback && !given.empty() && !is_listed && !(host && is_local_name(*host))) {
    return Refusal(403,
                   fmt::format("this server listens on loopback, and does not answer to the host "
                               "{}. Allow that name with --allow-host or listen.allow_hosts.",
                               quote(given)),
                   {}, kHostRefused);
  }
  const std::optional<std::string_view> page = page_behind(request);
  if (!page || lists(origins, parse_origin(*page)) || is_on_this_machine(*page))
    return std::nullopt;
  if (is_own_url(*page, request)) {
    if (is_listed || (host && !is_public_name(*host))) return std::nullopt;
    return Refusal(
        403,
        fmt::format("without an API key, this server does not answer a web page under the "
                    "host {}. Allow that name with --allow-host or listen.allow_hosts.",
                    quote(given)),
        {}, kHostRefused);
  }
  return Refusal(403,
                 fmt::format("a web page of the origin {} may not call a server that has no API "
                             "key. Allow it with --allow-origin or listen.allow_origins.",
                             quote(*page)),
                 {}, kOriginRefused);
}

std::optional<std::string> parse_origin(std::string_view text) {
  if (text == kAny || text == "null") return std::string(text);
  const std::optional<Url> url = parse_url(text);
  if (!url || url->path.size() > 1 || url->has_query_or_fragment || !url->user.empty() ||
      url->host.empty() || url->host.find('*') != std::string::npos)
    return std::nullopt;
  std::string origin = url->scheme + "://" + lower_case(url->authority);
  if ((url->scheme == "http" && url->port == "80") ||
      (url->scheme == "https" && url->port == "443"))
    origin.resize(origin.rfind(':'));
  return origin;
}

std::optional<std::string> parse_host(std::string_view text) {
  if (text == kAny) return std::string(text);
  const std::optional<Url> url = parse_url(fmt::format("http://{}", text));
  if (!url || url->authority != text || url->host.empty() ||
      url->host.find('*') != std::string::npos)
    return std::nullopt;
  return lower_case(url->host);
}

bool is_loopback_host(std::string_view host) {
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

bool is_own_url(std::string_view text, const Request& request) {
  const std::optional<Url> url = parse_url(origin_part(text));
  return url && lower_case(url->authority) == lower_case(request.header("host").value_or(""));
}

}  // namespace godwit::http
