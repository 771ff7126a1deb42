#include "server/core/admin_tokens.hpp"

#include <cstdlib>
#include <memory>

#include <jwt.h>
#include <openssl/rand.h>

#include "base/error.hpp"

namespace godwit::server {
namespace {

using Jwt = std::unique_ptr<jwt_t, decltype(&jwt_free)>;

const unsigned char* key_bytes(std::string_view secret) {
  return reinterpret_cast<const unsigned char*>(secret.data());
}

}  // namespace

std::string sign_token(std::string_view secret, const std::string& app_id, std::int64_t expiry) {
  jwt_t* created = nullptr;
  const bool allocated = jwt_new(&created) == 0;
  const Jwt jwt(created, jwt_free);
  const bool filled =
      allocated && jwt_add_grant(created, "sid", app_id.c_str()) == 0 &&
      jwt_add_grant_int(created, "exp", expiry) == 0 &&
      jwt_set_alg(created, JWT_ALG_HS256, key_bytes(secret), static_cast<int>(secret.size())) == 0;
  const std::unique_ptr<char, void (*)(void*)> text(filled ? jwt_encode_str(created) : nullptr,
                                                    std::free);
  if (!text) fail(ErrorCode::Internal, "libjwt cannot sign a token.");
  return text.get();
}

bool is_valid_token(std::string_view secret, std::string_view token, std::int64_t now) {
  jwt_t* decoded = nullptr;
  if (jwt_decode(&decoded, std::string(token).c_str(), key_bytes(secret),
                 static_cast<int>(secret.size())) != 0)
    return false;
  const Jwt jwt(decoded, jwt_free);
  return jwt_get_alg(decoded) == JWT_ALG_HS256 && jwt_get_grant_int(decoded, "exp") > now;
}

std::string random_secret() {
  std::string secret(32, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(secret.data()),
                 static_cast<int>(secret.size())) != 1)
    fail(ErrorCode::Internal, "OpenSSL has no random bytes.");
  return secret;
}

}  // namespace godwit::server
