#include "server/core/caller.hpp"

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

}  // namespace

bool same_secret(std::string_view a, std::string_view b) {
  // Comparing digests also hides the length of the secret.
  return CRYPTO_memcmp(sha256_of(a).data(), sha256_of(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

std::optional<http::Refusal> api_key_refusal(std::span<const std::string> keys,
                                             const http::Request& request) {
  if (keys.empty()) return std::nullopt;
  const std::string_view given = request.bearer().value_or("");
  if (given.empty()) {
    return http::Refusal(401, "this server needs an API key, as \"Authorization: Bearer KEY\".", {},
                         "invalid_api_key");
  }
  bool known = false;
  for (const std::string& key : keys) known |= same_secret(given, key);
  if (known) return std::nullopt;
  return http::Refusal(401, "the API key is not one of this server's.", {}, "invalid_api_key");
}

std::string tenant_of(std::span<const std::string> keys, const http::Request& request) {
  if (const auto refusal = api_key_refusal(keys, request)) throw http::Refusal(*refusal);
  if (keys.empty()) return {};
  return fmt::format("{:02x}", fmt::join(sha256_of(request.bearer().value_or("")), ""));
}

bool is_blank_key(std::string_view key) {
  return key.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

}  // namespace godwit::server
