#include "server/core/admin_tokens.hpp"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "base/error.hpp"
#include "server/core/caller.hpp"
#include "server/core/json_text.hpp"

namespace godwit::server {
namespace {

unsigned char* bytes_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string to_base64url(std::string bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(bytes_of(text), bytes_of(bytes), static_cast<int>(bytes.size())));
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

/// Null for a part that is not base64url of a JSON object.
Json decode_part(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  const std::size_t size = text.size() * 3 / 4;
  text.append((4 - text.size() % 4) % 4, '=');
  std::string bytes(text.size(), '\0');
  if (EVP_DecodeBlock(bytes_of(bytes), bytes_of(text), static_cast<int>(text.size())) < 0)
    return {};
  const Json part = Json::parse(bytes.substr(0, size), nullptr, false);
  return part.is_object() ? part : Json();
}

std::string signature_of(std::string_view secret, std::string signed_part) {
  std::string digest(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  if (!HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), bytes_of(signed_part),
            signed_part.size(), bytes_of(digest), &size)) {
    fail(ErrorCode::Internal, "OpenSSL cannot compute HMAC-SHA256.");
  }
  return to_base64url(digest.substr(0, size));
}

}  // namespace

std::string sign_token(std::string_view secret, const std::string& app_id, std::int64_t expiry) {
  const std::string signed_part = to_base64url(R"({"typ":"JWT","alg":"HS256"})") + "." +
                                  to_base64url(object({{"sid", app_id}, {"exp", expiry}}).text());
  return signed_part + "." + signature_of(secret, signed_part);
}

bool is_valid_token(std::string_view secret, std::string_view token, std::int64_t now) {
  if (std::ranges::count(token, '.') != 2) return false;
  const std::string signed_part(token.substr(0, token.rfind('.')));
  if (!same_secret(token.substr(signed_part.size() + 1), signature_of(secret, signed_part)))
    return false;
  const std::size_t dot = signed_part.find('.');
  Json header = decode_part(signed_part.substr(0, dot));
  Json claims = decode_part(signed_part.substr(dot + 1));
  return header["alg"] == "HS256" && claims["exp"].is_number() && claims["exp"] > now;
}

std::string random_secret() {
  std::string secret(32, '\0');
  if (RAND_bytes(bytes_of(secret), static_cast<int>(secret.size())) != 1)
    fail(ErrorCode::Internal, "OpenSSL has no random bytes.");
  return secret;
}

}  // namespace godwit::server
