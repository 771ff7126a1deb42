#include "server/core/caller.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace godwit::server {
namespace {

std::array<unsigned char, SHA256_DIGEST_LENGTH> sha256_of(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data());
  return bytes;
}

/// Anthropic's clients may send both, one of them a placeholder.
std::array<std::string_view, 2> given_keys(const http::Request& request) {
  return {request.bearer().value_or(""), request.header("x-api-key").value_or("")};
}

std::optional<std::string_view> key_in(const http::Request& request,
                                       std::span<const std::string> keys) {
  for (const std::string_view given : given_keys(request)) {
    bool known = false;
    for (const std::string& key : keys) known |= same_secret(given, key);
    if (known && !given.empty()) return given;
  }
  return std::nullopt;
}

}  // namespace

bool same_secret(std::string_view a, std::string_view b) {
  // Comparing digests also hides the length of the secret.
  return CRYPTO_memcmp(sha256_of(a).data(), sha256_of(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

std::optional<http::Refusal> api_key_refusal(std::span<const std::string> keys,
                                             const http::Request& request) {
  if (keys.empty() || key_in(request, keys)) return std::nullopt;
  const bool has_none = std::ranges::all_of(given_keys(request), &std::string_view::empty);
  return http::Refusal(401,
                       has_none ? "this server needs an API key, as \"Authorization: Bearer KEY\" "
                                  "or \"x-api-key: KEY\"."
                                : "the API key is not one of this server's.",
                       {}, "invalid_api_key");
}

std::string tenant_of(std::span<const std::string> keys, const http::Request& request) {
  if (keys.empty()) return {};
  const std::optional<std::string_view> key = key_in(request, keys);
  if (!key) throw http::Refusal(api_key_refusal(keys, request).value());
  return fmt::format("{:02x}", fmt::join(sha256_of(*key), ""));
}

bool is_blank_key(std::string_view key) {
  return key.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

}  // namespace godwit::server
