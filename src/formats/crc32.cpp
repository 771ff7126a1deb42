#include "formats/crc32.hpp"

#include <libdeflate.h>
#include <zlib.h>

namespace godwit {

// libdeflate uses the processor's carry-less multiplication, which zlib does not.
std::uint32_t crc32_of(std::span<const std::byte> bytes) {
  return libdeflate_crc32(0, bytes.data(), bytes.size());
}

std::uint32_t crc32_joined(std::uint32_t first, std::uint32_t second, std::uint32_t second_length) {
  return static_cast<std::uint32_t>(crc32_combine(first, second, second_length));
}

}  // namespace godwit
