#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <openssl/evp.h>

namespace godwit {

/// A running hash, of one of the two kinds by which the hub names content.
class Checksum {
 public:
  static Checksum sha256();
  /// Git's id for a file of this size: a SHA-1 over a header and the content.
  static Checksum git_object(std::uint64_t bytes);

  void add(std::string_view bytes);
  /// In lower-case hexadecimal. Nothing may be added afterwards.
  [[nodiscard]] std::string finish();

 private:
  explicit Checksum(const EVP_MD* algorithm);

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_;
};

}  // namespace godwit
