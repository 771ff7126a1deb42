#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace godwit {

/// The checksum of ZIP.
std::uint32_t crc32_of(std::span<const std::byte> bytes);

/// The checksum of two concatenated runs of bytes, from the checksum of each.
std::uint32_t crc32_joined(std::uint32_t first, std::uint32_t second, std::uint32_t second_length);

}  // namespace godwit
