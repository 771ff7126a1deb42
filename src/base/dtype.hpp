#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace godwit {

/// Element types of stored tensors. All are little-endian.
enum class DType { F32, F16, BF16, I32, U8 };

constexpr bool is_integer(DType type) { return type == DType::I32 || type == DType::U8; }

constexpr std::size_t size_of(DType type) {
  if (type == DType::U8) return 1;
  return type == DType::F16 || type == DType::BF16 ? 2 : 4;
}

constexpr std::string_view name_of(DType type) {
  switch (type) {
    case DType::F32: return "F32";
    case DType::F16: return "F16";
    case DType::BF16: return "BF16";
    case DType::I32: return "I32";
    case DType::U8: return "U8";
  }
  return "";
}

/// The bits of an IEEE half-precision number.
enum class Half : std::uint16_t {};
/// The upper 16 bits of a float.
enum class BFloat16 : std::uint16_t {};

/// Magnitudes from here on round to infinity as a Half.
inline constexpr float kHalfOverflow = 65520.0F;

// The conversions select with masks instead of branching, so that loops over them vectorise
// without F16C.
namespace detail {
constexpr std::uint32_t select(bool condition, std::uint32_t yes, std::uint32_t no) {
  const std::uint32_t mask = 0U - static_cast<std::uint32_t>(condition);
  return (yes & mask) | (no & ~mask);
}
}  // namespace detail

constexpr float to_float(float value) { return value; }

constexpr float to_float(BFloat16 value) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16);
}

constexpr float to_float(Half value) {
  const auto bits = static_cast<std::uint32_t>(value);
  const auto magnitude = static_cast<std::int32_t>(bits & 0x7FFF);
  const std::uint32_t rebias = detail::select(magnitude >= 0x7C00, 224U << 23, 112U << 23);
  const std::uint32_t normal = (static_cast<std::uint32_t>(magnitude) << 13) + rebias;
  const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((bits & 0x8000) << 16 |
                              detail::select(magnitude < 0x400, subnormal, normal));
}

/// Rounds to nearest, ties to even.
constexpr Half to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFF;
  const auto order = static_cast<std::int32_t>(magnitude);
  const std::uint32_t normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // Floats in [0.5, 1) are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - (126U << 23);
  std::uint32_t result = detail::select(order < (113 << 23), subnormal, normal);
  result = detail::select(order >= (143 << 23), 0x7C00, result);
  result = detail::select(order > (255 << 23), 0x7E00, result);
  return static_cast<Half>((bits >> 16 & 0x8000) | result);
}

/// Rounds a finite value to nearest, ties to even.
constexpr BFloat16 to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<BFloat16>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace godwit
