#include "base/encoding.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/integer.hpp"

namespace godwit {
namespace {

// Quantiles of the normal distribution, and of Student's t with 5 degrees of freedom, scaled to
// 127.
constexpr CodeBook kNormalBook{-127, -88, -67, -50, -36, -23, -12, 0,
                               10,   20,  31,  43,  56,  71,  92,  127};
constexpr CodeBook kStudentBook{-127, -80, -58, -42, -30, -19, -10, 0,
                                8,    17,  26,  36,  48,  62,  83,  127};

struct Entry {
  std::string_view name;
  QuantLayout layout;
};

// In the order of the enumeration.
constexpr std::array kEntries{
    Entry{"F32", {}},
    Entry{"F16", {}},
    Entry{"Int8", {.bits = 8, .zero = 128}},
    Entry{"Int6", {.bits = 6, .zero = 32}},
    Entry{"NF4", {.bits = 4, .book = &kNormalBook}},
    Entry{"SF4", {.bits = 4, .book = &kStudentBook}},
    Entry{"Q4_0", {.bits = 4, .zero = 8}},
    Entry{"Q4_1", {.bits = 4, .offsets = true}},
    Entry{"Q5_0", {.bits = 5, .zero = 16}},
    Entry{"Q5_1", {.bits = 5, .offsets = true}},
    Entry{"Q2_K", {.bits = 2, .block = 256, .group = 16, .offsets = true}},
    Entry{"Q3_K", {.bits = 3, .zero = 4, .block = 256, .group = 16}},
    Entry{"Q4_K", {.bits = 4, .block = 256, .group = 32, .offsets = true}},
    Entry{"Q5_K", {.bits = 5, .block = 256, .group = 32, .offsets = true}},
    Entry{"Q6_K", {.bits = 6, .zero = 32, .block = 256, .group = 16}},
};

template <class T>
T item(const std::byte* section, std::int64_t index) {
  T value{};
  std::memcpy(&value, section + index * static_cast<std::int64_t>(sizeof value), sizeof value);
  return value;
}

template <class T>
void set_item(std::byte* section, std::int64_t index, T value) {
  std::memcpy(section + index * static_cast<std::int64_t>(sizeof value), &value, sizeof value);
}

void decode_packed(const QuantLayout& layout, const std::byte* row, std::span<float> out) {
  constexpr int kRun = 8;  // Eight codes are `bits` whole bytes, and lie within one group.
  const QuantisedSections sections(layout, std::ssize(out));
  for (std::int64_t first = 0; first < std::ssize(out); first += kRun) {
    const auto read = [&](std::int64_t halves, std::int64_t factors) {
      const float factor =
          layout.group > 0
              ? static_cast<float>(item<std::int8_t>(row + factors, first / layout.group))
              : 1;
      return to_float(item<Half>(row + halves, first / layout.block)) * factor;
    };
    const float scale = read(sections.scales, sections.factors);
    const float offset = layout.offsets ? read(sections.offsets, sections.offset_factors) : 0;
    std::uint64_t codes = 0;
    std::memcpy(&codes, row + first / kRun * layout.bits, layout.bits);
    for (std::int64_t i = first; i < std::min<std::int64_t>(first + kRun, std::ssize(out));
         ++i, codes >>= layout.bits) {
      const int code = static_cast<int>(codes & ((1U << layout.bits) - 1));
      out[i] = scale * static_cast<float>(layout.book != nullptr ? (*layout.book)[code]
                                                                 : code - layout.zero) +
               offset;
    }
  }
}

}  // namespace

std::string_view name_of(Encoding encoding) { return kEntries[static_cast<int>(encoding)].name; }

std::optional<Encoding> encoding_named(std::string_view name) {
  const auto found = std::ranges::find(kEntries, name, &Entry::name);
  if (found == kEntries.end()) return std::nullopt;
  return static_cast<Encoding>(found - kEntries.begin());
}

const QuantLayout& quant_layout_of(Encoding encoding) {
  return kEntries[static_cast<int>(encoding)].layout;
}

QuantisedSections::QuantisedSections(const QuantLayout& layout, std::int64_t columns) {
  const std::int64_t padded = round_up(columns, kStrip);
  const std::int64_t block_bytes = ceil_div(padded, layout.block) * 2;
  const std::int64_t group_bytes = layout.group > 0 ? padded / layout.group : 0;
  scales = padded / 8 * layout.bits;
  offsets = scales + block_bytes;
  factors = offsets + (layout.offsets ? block_bytes : 0);
  offset_factors = factors + group_bytes;
  end = offset_factors + (layout.offsets ? group_bytes : 0);
}

std::int64_t row_bytes(Encoding encoding, std::int64_t columns) {
  if (is_quantised(encoding)) return QuantisedSections(quant_layout_of(encoding), columns).end;
  return columns * (encoding == Encoding::F16 ? 2 : 4);
}

QuantisedRowWriter::QuantisedRowWriter(Encoding encoding, std::int64_t columns, std::byte* row)
    : layout_(quant_layout_of(encoding)), sections_(layout_, columns), row_(row) {}

void QuantisedRowWriter::set_codes(std::int64_t strip,
                                   std::span<const std::uint8_t, kStrip> codes) {
  std::int64_t word = strip * layout_.bits;
  std::uint64_t pending = 0;
  int count = 0;
  for (const std::uint8_t code : codes) {
    pending |= std::uint64_t{code} << count;
    count += layout_.bits;
    if (count < 32) continue;
    set_item(row_, word++, static_cast<std::uint32_t>(pending));
    pending >>= 32;
    count -= 32;
  }
}

void QuantisedRowWriter::set_block(std::int64_t block, Half scale, Half offset) {
  set_item(row_ + sections_.scales, block, scale);
  if (layout_.offsets) set_item(row_ + sections_.offsets, block, offset);
}

void QuantisedRowWriter::set_group(std::int64_t group, std::int8_t factor,
                                   std::int8_t offset_factor) {
  // A row's last block may have fewer groups than the others.
  if (sections_.factors + group >= sections_.offset_factors) return;
  set_item(row_ + sections_.factors, group, factor);
  if (layout_.offsets) set_item(row_ + sections_.offset_factors, group, offset_factor);
}

void decode_row(Encoding encoding, const std::byte* row, std::span<float> out) {
  if (is_quantised(encoding)) return decode_packed(quant_layout_of(encoding), row, out);
  if (encoding == Encoding::F32) {
    std::memcpy(out.data(), row, out.size_bytes());
    return;
  }
  for (std::int64_t i = 0; i < std::ssize(out); ++i) out[i] = to_float(item<Half>(row, i));
}

bool has_finite_scales(Encoding encoding, const std::byte* row, std::int64_t columns) {
  const QuantisedSections sections(quant_layout_of(encoding), columns);
  for (std::int64_t i = 0; i < (sections.factors - sections.scales) / 2; ++i) {
    if (!std::isfinite(to_float(item<Half>(row + sections.scales, i)))) return false;
  }
  return true;
}

}  // namespace godwit
