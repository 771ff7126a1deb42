#include "server/core/stamps.hpp"

#include <array>
#include <chrono>

#include <fmt/chrono.h>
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

std::string rfc3339_time(std::int64_t unix_seconds) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(static_cast<std::time_t>(unix_seconds)));
}

std::int64_t model_time() {
  static const std::int64_t first = unix_time();
  return first;
}

}  // namespace godwit::server
