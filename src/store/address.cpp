#include "store/address.hpp"

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/url.hpp"

namespace godwit::store {
namespace {

[[noreturn]] void refuse(std::string_view cause) {
  fail(ErrorCode::InvalidArgument,
       "the shared cache's address is wrong: {}. Give a folder, or "
       "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE].",
       cause);
}

int number(std::string_view text, int least, int most, std::string_view otherwise) {
  const std::optional<int> value = parse_within(text, least, most);
  if (!value) refuse(otherwise);
  return *value;
}

std::string unescaped(std::string_view text) {
  std::optional<std::string> plain = percent_decode(text);
  if (!plain) refuse("a % must come before two hexadecimal digits");
  return std::move(*plain);
}

/// Catches a mistyped URL. As a folder it would share nothing, and its name might show a password.
bool is_meant_for_a_server(std::string_view text) {
  return text.substr(0, text.find('/')).find(':') != std::string_view::npos &&
         !std::filesystem::path(text).has_root_name();  // As C: is, on Windows.
}

ServerAddress parse_server(std::string_view text) {
  constexpr auto kNowhere = std::string_view::npos;
  ServerAddress address;
  // The login is split off first, since people paste passwords with a raw /, ? or # in them.
  if (const std::size_t at = text.rfind('@'); at != kNowhere) {
    const std::string_view login = text.substr(0, at);
    const std::size_t colon = login.find(':');
    if (colon != kNowhere) address.user = unescaped(login.substr(0, colon));
    address.password = unescaped(login.substr(colon + 1));
    text.remove_prefix(at + 1);
  }
  const std::optional<Url> url = parse_url(fmt::format("redis://{}", text));
  if (!url || url->has_query_or_fragment) refuse("its host, port or database is malformed");
  if (url->host.empty()) refuse("it has no host");
  address.host = url->host;
  if (!url->port.empty()) address.port = number(url->port, 1, 65535, "a port is from 1 to 65535");
  if (url->path.size() > 1)
    address.database = number(url->path.substr(1), 0, 1 << 20, "no database is so named");
  return address;
}

}  // namespace

Address parse_address(std::string_view text) {
  const std::size_t end = text.find("://");
  if (end == std::string_view::npos) {
    if (is_meant_for_a_server(text))
      refuse("it has a colon, but starts with neither redis:// nor ./");
    return std::filesystem::absolute(text);
  }
  const std::string_view scheme = text.substr(0, end);
  if (scheme == "rediss" || scheme == "valkeys") refuse("TLS is not supported, so use a tunnel");
  if (scheme != "redis" && scheme != "valkey") refuse("its scheme is unknown");
  return parse_server(text.substr(end + 3));
}

std::string to_string(const Address& address) {
  const auto* server = std::get_if<ServerAddress>(&address);
  if (server == nullptr) return std::get<std::filesystem::path>(address).string();
  return server->host.find(':') == std::string::npos
             ? fmt::format("{}:{}", server->host, server->port)
             : fmt::format("[{}]:{}", server->host, server->port);
}

}  // namespace godwit::store
