#include "server/http/message.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/ascii.hpp"
#include "base/quote.hpp"
#include "base/shortage.hpp"
#include "base/url.hpp"
#include "godwit/error.hpp"

namespace godwit::http {
namespace {

std::optional<std::string_view> look_up(const Headers& pairs, std::string_view name) {
  const auto found = std::ranges::find(pairs, name, &Headers::value_type::first);
  if (found == pairs.end()) return std::nullopt;
  return found->second;
}

/// What comes before the first `mark`. Both are taken off `text`.
std::string_view take_until(std::string_view& text, char mark) {
  const std::string_view part = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::string decode_target_part(std::string_view text, Plus plus) {
  std::optional<std::string> decoded = percent_decode(text, plus);
  if (!decoded || decoded->find('\0') != std::string::npos)
    throw Refusal(400, "a % in the URL must be followed by two hexadecimal digits, and not 00.");
  return std::move(*decoded);
}

int status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
    case ErrorCode::BadFormat:
    case ErrorCode::Unsupported: return 400;
    case ErrorCode::NotFound: return 404;
    // The same request would fail again, and a client should not retry it.
    case ErrorCode::Numeric: return 422;
    case ErrorCode::Busy:
    case ErrorCode::OutOfMemory: return 503;
    default: return 500;
  }
}

}  // namespace

std::optional<std::string_view> Request::header(std::string_view name) const {
  return look_up(headers, name);
}

std::optional<std::string_view> Request::parameter(std::string_view name) const {
  return look_up(query, name);
}

std::optional<std::string_view> Request::bearer(std::string_view name) const {
  std::string_view value = header(name).value_or("");
  if (lower_case(take_until(value, ' ')) != "bearer") return std::nullopt;
  return value.substr(std::min(value.find_first_not_of(' '), value.size()));
}

void Request::set_target(std::string_view target) {
  // Clients leave characters such as | and [ unescaped, which a strict URL parser would refuse.
  const std::string_view resource = take_until(target, '?');
  // A proxy may send the whole URL.
  const std::optional<Url> absolute =
      resource.starts_with('/') ? std::nullopt : parse_url(resource);
  path = decode_target_part(resource, Plus::Literal);
  if (absolute) path = absolute->path.empty() ? "/" : absolute->path;
  while (!target.empty()) {
    std::string_view pair = take_until(target, '&');
    std::string name = decode_target_part(take_until(pair, '='), Plus::Space);
    query.emplace_back(std::move(name), decode_target_part(pair, Plus::Space));
  }
}

Refusal Refusal::lacking(const Request& request, std::string_view reason) {
  return {404,
          fmt::format("{} {} is not supported by Godwit: {}.", request.method, quote(request.path),
                      reason),
          {},
          "unsupported_route"};
}

Refusal Refusal::of(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return *refusal;
  if (const auto* ours = dynamic_cast<const Error*>(&error))
    return {status_of(ours->code()), ours->what()};
  if (const char* what = shortage_of(error))
    return {503,
            std::string("the server is out of ") + what + ". Try again later, or with less input."};
  return {500, error.what()};
}

}  // namespace godwit::http
