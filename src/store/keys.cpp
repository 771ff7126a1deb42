#include "store/keys.hpp"

#include <array>

#include <openssl/evp.h>

#include "base/error.hpp"

namespace godwit::store {
namespace {

constexpr std::size_t kDigestBytes = 32;
constexpr std::string_view kHexDigits = "0123456789abcdef";

void check_hashed(bool done) {
  if (!done) fail(ErrorCode::Unsupported, "OpenSSL cannot compute SHA-256. Check its settings.");
}

}  // namespace

struct KeyMaker::Hashes {
  using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

  Context running{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  Context ending{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

KeyMaker::KeyMaker() : hashes_(std::make_unique<Hashes>()) {
  check_hashed(hashes_->running && hashes_->ending &&
               EVP_DigestInit_ex(hashes_->running.get(), EVP_sha256(), nullptr) == 1);
}

KeyMaker::~KeyMaker() = default;

void KeyMaker::add(std::span<const std::byte> bytes) {
  check_hashed(EVP_DigestUpdate(hashes_->running.get(), bytes.data(), bytes.size()) == 1);
}

std::string KeyMaker::key() const {
  std::array<unsigned char, kDigestBytes> digest{};
  check_hashed(EVP_MD_CTX_copy_ex(hashes_->ending.get(), hashes_->running.get()) == 1 &&
               EVP_DigestFinal_ex(hashes_->ending.get(), digest.data(), nullptr) == 1);
  std::string text;
  text.reserve(2 * kDigestBytes);
  for (const unsigned char byte : digest) text += {kHexDigits[byte >> 4], kHexDigits[byte & 15]};
  return text;
}

bool is_key(std::string_view text) {
  return text.size() == 2 * kDigestBytes &&
         text.find_first_not_of(kHexDigits) == std::string_view::npos;
}

}  // namespace godwit::store
