#include "hub/checksum.hpp"

#include <array>

#include "base/error.hpp"

namespace godwit {
namespace {

void check(bool succeeded) {
  if (!succeeded) {
    fail(ErrorCode::Internal, "OpenSSL cannot compute a checksum. Check its configuration.");
  }
}

}  // namespace

Checksum::Checksum(const EVP_MD* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
}

Checksum Checksum::sha256() { return Checksum(EVP_sha256()); }

Checksum Checksum::git_object(std::uint64_t bytes) {
  Checksum checksum(EVP_sha1());
  checksum.add(fmt::format("blob {}", bytes) + '\0');
  return checksum;
}

void Checksum::add(std::string_view bytes) {
  check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Checksum::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += fmt::format("{:02x}", digest[i]);
  return text;
}

}  // namespace godwit
