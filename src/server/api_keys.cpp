#include "server/api_keys.hpp"

#include <array>

#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace godwit::server {

bool same_secret(std::string_view a, std::string_view b) {
  // Digests have one length, so that does not show either.
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data());
    return bytes;
  };
  return CRYPTO_memcmp(digest(a).data(), digest(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

http::Route::Guard require_api_key(std::vector<std::string> keys) {
  return [keys = std::move(keys)](const http::Request& request) {
    if (keys.empty()) return;
    const std::string_view given = request.bearer().value_or("");
    if (given.empty()) {
      throw http::Refusal(401, "this server needs an API key, as \"Authorization: Bearer KEY\".",
                          {}, "invalid_api_key");
    }
    bool known = false;
    for (const std::string& key : keys) known |= same_secret(given, key);
    if (!known)
      throw http::Refusal(401, "the API key is not one of this server's.", {}, "invalid_api_key");
  };
}

}  // namespace godwit::server
