#include "server/core/uuid.hpp"

#include <cctype>
#include <random>

namespace godwit::server {
namespace {

constexpr std::size_t kDigits = 32;

std::string with_hyphens(std::string digits) {
  for (const std::size_t at : {8, 13, 18, 23}) digits.insert(at, 1, '-');
  return digits;
}

}  // namespace

std::string random_uuid() {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::random_device random;
  std::string digits(kDigits, '0');
  for (char& digit : digits) digit = kHex[random() % 16];
  digits[12] = '4';                     // The version.
  digits[16] = kHex[8 + random() % 4];  // The variant.
  return with_hyphens(digits);
}

std::string canonical_id(std::string_view id) {
  constexpr std::string_view kUrn = "urn:uuid:";
  std::string digits;
  for (const unsigned char c : id.substr(id.starts_with(kUrn) ? kUrn.size() : 0)) {
    if (std::isxdigit(c) != 0) {
      digits += static_cast<char>(std::tolower(c));
    } else if (c != '-' && c != '{' && c != '}') {
      return std::string(id);
    }
  }
  return digits.size() == kDigits ? with_hyphens(digits) : std::string(id);
}

}  // namespace godwit::server
