#include "server/core/caller.hpp"

#include <array>

#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace godwit::server {

bool same_secret(std::string_view a, std::string_view b) {
  // Comparing digests also hides the length of the secret.
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data());
    return bytes;
  };
  return CRYPTO_memcmp(digest(a).data(), digest(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

std::optional<std::size_t> match_api_key(std::span<const std::string> keys,
                                         const http::Request& request) {
  if (keys.empty()) return std::nullopt;
  const std::string_view given = request.bearer().value_or("");
  if (given.empty()) {
    throw http::Refusal(401, "this server needs an API key, as \"Authorization: Bearer KEY\".", {},
                        "invalid_api_key");
  }
  std::optional<std::size_t> match;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (same_secret(given, keys[i])) match = i;
  }
  if (match) return match;
  throw http::Refusal(401, "the API key is not one of this server's.", {}, "invalid_api_key");
}

}  // namespace godwit::server
