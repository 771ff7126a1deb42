#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/dtype.hpp"

namespace godwit {

// NOLINTBEGIN(readability-identifier-naming): these are the names that ggml gave them.
/// How the values of a row are represented. All but the first two are quantised: see QuantLayout.
/// Those up to SF4 are Godwit's own schemes. Int8 also holds ggml's Q8_0, and the later ones hold
/// the ggml types of the same names.
enum class Encoding {
  F32,
  F16,
  Int8,
  Int6,
  NF4,
  SF4,
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q2_K,
  Q3_K,
  Q4_K,
  Q5_K,
  Q6_K
};
// NOLINTEND(readability-identifier-naming)

constexpr bool is_quantised(Encoding encoding) { return encoding >= Encoding::Int8; }

std::string_view name_of(Encoding encoding);
std::optional<Encoding> encoding_named(std::string_view name);

/// A quantised row is padded to whole strips of this many values. The padding decodes to zero.
inline constexpr int kStrip = 32;

/// The levels are bytes, so that one shuffle looks up many and integer dot products can use them.
using CodeBook = std::array<std::int8_t, 16>;

/// The one layout behind every quantised encoding. With `code` of `bits` bits,
///
///   value = (scale * factor) * (code - zero, or book[code]) + offset * offset_factor
///
/// The values of a block share an fp16 scale and offset. The values of a group share an int8 factor
/// for each of the two. If an encoding lacks them, the offset is 0 and the factors are 1.
struct QuantLayout {
  int bits = 0;
  int zero = 0;
  int block = kStrip;
  int group = 0;  ///< 0 if there are no factors.
  bool offsets = false;
  const CodeBook* book = nullptr;
};

const QuantLayout& quant_layout_of(Encoding encoding);

/// Where the sections of a quantised row start, in bytes. The codes come first: code n is the bits
/// from n * bits on of a little-endian stream, so a strip is `bits` words of 32 bits.
struct QuantisedSections {
  std::int64_t scales = 0;
  std::int64_t offsets = 0;
  std::int64_t factors = 0;
  std::int64_t offset_factors = 0;
  std::int64_t end = 0;

  QuantisedSections(const QuantLayout& layout, std::int64_t columns);
};

/// The bytes that a row of `columns` values takes. Rows follow one another without padding.
std::int64_t row_bytes(Encoding encoding, std::int64_t columns);

/// Fills in one quantised row, which may have any alignment.
class QuantisedRowWriter {
 public:
  QuantisedRowWriter(Encoding encoding, std::int64_t columns, std::byte* row);

  void set_codes(std::int64_t strip, std::span<const std::uint8_t, kStrip> codes);
  /// An offset that the encoding lacks is ignored, here and below.
  void set_block(std::int64_t block, Half scale, Half offset = {});
  void set_group(std::int64_t group, std::int8_t factor, std::int8_t offset_factor = 0);

 private:
  const QuantLayout& layout_;
  QuantisedSections sections_;
  std::byte* row_;
};

/// Dequantises a row of `out.size()` values in any encoding. This is the reference for the kernels.
void decode_row(Encoding encoding, const std::byte* row, std::span<float> out);

/// Whether every scale and offset of a quantised row is finite.
bool has_finite_scales(Encoding encoding, const std::byte* row, std::int64_t columns);

}  // namespace godwit
