#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace godwit {

/// The checksum of ZIP. It goes a byte at a time, which suits an index but not a tensor.
std::uint32_t crc32_of(std::span<const std::byte> bytes);

}  // namespace godwit
