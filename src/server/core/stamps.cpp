#include "server/core/stamps.hpp"

#include <array>
#include <chrono>

#include <fmt/format.h>
#include <openssl/rand.h>

#include "base/error.hpp"

namespace godwit::server {

std::string new_id(std::string_view prefix) {
  std::array<unsigned char, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    fail(ErrorCode::Internal, "OpenSSL has no random bytes for an id.");
  return fmt::format("{}{:02x}", prefix, fmt::join(bytes, ""));
}

std::int64_t unix_time() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::seconds(1);
}

}  // namespace godwit::server
