#include "server/core/admin_gate.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "base/quote.hpp"
#include "server/core/admin_tokens.hpp"
#include "server/core/caller.hpp"
#include "server/core/stamps.hpp"
#include "server/http/origins.hpp"

namespace godwit::server {
namespace {

/// The sample secrets in ai00's source, configuration and manuals.
bool is_published(std::string_view secret) {
  constexpr std::array<std::string_view, 5> kKnown{"ai00s", "permisionkey", "ai00_is_good",
                                                   "JUSTSECRET_KEY", kWithheld};
  return std::ranges::find(kKnown, secret) != kKnown.end();
}

bool is_forwarded(const http::Request& request) {
  return std::ranges::any_of(request.headers, [](const auto& header) {
    const std::string& name = header.first;
    return name == "via" || name.find("forwarded") != std::string::npos || name.ends_with("-ip");
  });
}

bool is_local(const http::Request& request) {
  const std::optional<std::string> host = http::parse_host(request.header("host").value_or(""));
  return request.from_loopback && host && http::is_loopback_host(*host) && !is_forwarded(request);
}

/// An old browser's GET for an image or a script may have no header that names the page behind it.
bool may_be_from_a_hidden_page(const http::Request& request) {
  return request.method == "GET" &&
         request.header("user-agent").value_or("").starts_with("Mozilla/") &&
         !request.header("sec-fetch-site") && !request.header("origin") &&
         !request.header("referer");
}

}  // namespace

AdminGate::AdminGate(AdminSettings settings, std::vector<std::string> api_keys)
    : settings_(std::move(settings)), api_keys_(std::move(api_keys)) {
  std::string& secret = settings_.signing_secret;
  if (is_published(secret)) {
    spdlog::warn(
        "listen.slot is a published sample, so tokens are signed with a random secret and end "
        "with this process. Set one of your own to keep them.");
  }
  if (secret.empty() || is_published(secret)) secret = random_secret();
  std::erase_if(settings_.app_keys, [](const AppKey& key) {
    if (!key.secret.empty() && !is_published(key.secret)) return false;
    spdlog::warn("the app {} gets no token, since its secret_key is empty or a published sample.",
                 quote(key.id));
    return true;
  });
}

std::optional<std::string> AdminGate::exchange(const std::string& app_id,
                                               std::string_view secret) const {
  bool known = false;
  for (const AppKey& key : settings_.app_keys) {
    const bool same_id = same_secret(key.id, app_id);
    known |= same_secret(key.secret, secret) && same_id;
  }
  if (!known) return std::nullopt;
  return sign_token(settings_.signing_secret, app_id, unix_time() + settings_.token_seconds);
}

std::optional<http::Refusal> AdminGate::refusal(const http::Request& request) const {
  if (auto refused = cross_origin_refusal(request)) return refused;
  const bool waived = settings_.force_pass && is_local(request);
  std::optional<http::Refusal> lacks_key = api_key_refusal(api_keys_, request);
  const bool passes = waived && !lacks_key;
  if (passes && !may_be_from_a_hidden_page(request)) return std::nullopt;

  bool has_token = false;
  for (const char* header : {"authorization", "proxy-authorization"}) {
    const std::optional<std::string_view> token = request.bearer(header);
    if (token && is_valid_token(settings_.signing_secret, *token, unix_time())) return std::nullopt;
    has_token |= token.has_value();
  }
  if (passes) {
    return http::Refusal(403, "this GET could come from any web page. Use POST, or send a token.");
  }
  if (waived && !has_token) return lacks_key;
  if (has_token) {
    return http::Refusal(403,
                         "the token is wrong or has expired. Get one from /api/auth/exchange.");
  }
  return http::Refusal(
      401, fmt::format("this needs a token from /api/auth/exchange, as \"Authorization: Bearer "
                       "TOKEN\".{}{}",
                       request.parameter("admin_token") ? " One in the URL is not accepted." : "",
                       settings_.force_pass
                           ? " force_pass holds only for direct calls to a loopback address."
                           : ""));
}

AdminAccess AdminGate::access(const http::Request& request) const {
  if (settings_.force_pass && is_local(request)) return AdminAccess::Open;
  return settings_.app_keys.empty() ? AdminAccess::Closed : AdminAccess::Token;
}

std::optional<http::Refusal> cross_origin_refusal(const http::Request& request) {
  // The browser's own verdict comes first, because a proxy may have rewritten Host.
  const std::optional<std::string_view> site = request.header("sec-fetch-site");
  if (site == "same-origin") return std::nullopt;
  const auto is_foreign = [&](const char* header) {
    const std::optional<std::string_view> url = request.header(header);
    return url && !http::is_own_url(*url, request);
  };
  if ((site && site != "none") || is_foreign("origin") || is_foreign("referer"))
    return http::Refusal(403, "a web page of another origin may not do this.");
  return std::nullopt;
}

}  // namespace godwit::server
