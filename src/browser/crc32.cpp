// formats/crc32.hpp without libdeflate and zlib, of which there are no builds for WebAssembly.

#include "formats/crc32.hpp"

#include <array>
#include <cstring>

namespace godwit {
namespace {

/// Multiplies a polynomial by x, modulo that of CRC-32. The highest bit is the constant term.
constexpr std::uint32_t times_x(std::uint32_t value) {
  return value >> 1 ^ ((value & 1) != 0 ? 0xEDB88320 : 0);
}

constexpr std::uint32_t times(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1, b = times_x(b)) product ^= (a >> 31) != 0 ? b : 0;
  return product;
}

/// Table n has the remainder of each byte that n zero bytes follow.
constexpr auto kSlices = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t rest = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) rest = times_x(rest);
      table[byte] = rest;
    }
  }
  return tables;
}();

}  // namespace

std::uint32_t crc32_of(std::span<const std::byte> bytes) {
  std::uint32_t rest = ~0U;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= rest;
    rest = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) rest ^= kSlices[7 - i][word >> 8 * i & 0xFF];
  }
  for (const std::byte byte : bytes)
    rest = rest >> 8 ^ kSlices[0][(rest ^ std::to_integer<std::uint32_t>(byte)) & 0xFF];
  return ~rest;
}

std::uint32_t crc32_joined(std::uint32_t first, std::uint32_t second, std::uint32_t second_length) {
  // Each byte that follows multiplies the first checksum by x to the eighth.
  for (std::uint32_t power = 1U << 23; second_length != 0; second_length >>= 1) {
    if ((second_length & 1) != 0) first = times(first, power);
    power = times(power, power);
  }
  return first ^ second;
}

}  // namespace godwit
