#include "formats/ggml_blocks.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace godwit {
namespace {

using Byte = std::uint8_t;

/// A block's fields, in the terms of QuantLayout.
struct Block {
  Half scale{};
  Half offset{};
  std::array<int, 16> factors{};
  std::array<int, 16> offset_factors{};
  std::array<Byte, 256> codes{};
};

Half half_at(const Byte* bytes) { return static_cast<Half>(bytes[0] | bytes[1] << 8); }

/// ggml's one way to pack fields of `Bits` bits: each run of `Run` bytes holds `Run` values in its
/// lowest bits, the next `Run` above those, and so on.
template <int Bits, int Run>
int field(const Byte* bytes, int index) {
  constexpr int kPerByte = 8 / Bits;
  const Byte byte = bytes[index / (Run * kPerByte) * Run + index % Run];
  return byte >> (index / Run % kPerByte * Bits) & ((1 << Bits) - 1);
}

template <int Count, class Code>
void fill_codes(Block& block, const Code& code) {
  for (int i = 0; i < Count; ++i) block.codes[i] = static_cast<Byte>(code(i));
}

/// Scale, 32 signed bytes.
void read_q8(const Byte* in, Block& block) {
  block.scale = half_at(in);
  fill_codes<32>(block, [&](int i) { return in[2 + i] ^ 0x80; });
}

/// Scale, an offset in the _1 types, 32 fifth bits in the Q5 types, 32 nibbles.
template <bool HasOffset, bool HasFifthBit>
void read_q4_or_q5(const Byte* in, Block& block) {
  block.scale = half_at(in);
  if (HasOffset) block.offset = half_at(in + 2);
  const Byte* fifth = in + (HasOffset ? 4 : 2);
  const Byte* nibbles = fifth + (HasFifthBit ? 4 : 0);
  fill_codes<32>(block, [&](int i) {
    return field<4, 16>(nibbles, i) | (HasFifthBit ? field<1, 1>(fifth, i) << 4 : 0);
  });
}

/// 16 bytes of two factors each, 256 codes, scale, offset. The K types subtract their offsets.
void read_q2_k(const Byte* in, Block& block) {
  for (int group = 0; group < 16; ++group) {
    block.factors[group] = in[group] & 15;
    block.offset_factors[group] = -(in[group] >> 4);
  }
  fill_codes<256>(block, [&](int i) { return field<2, 32>(in + 16, i); });
  block.scale = half_at(in + 80);
  block.offset = half_at(in + 82);
}

/// The codes' third bits and their lower two, the factors' lower four bits and upper two, scale.
void read_q3_k(const Byte* in, Block& block) {
  fill_codes<256>(block,
                  [&](int i) { return field<2, 32>(in + 32, i) | field<1, 32>(in, i) << 2; });
  for (int group = 0; group < 16; ++group)
    block.factors[group] = (field<4, 8>(in + 96, group) | field<2, 4>(in + 104, group) << 4) - 32;
  block.scale = half_at(in + 108);
}

/// Scale, offset, 12 bytes of 6-bit factors, 256 fifth bits in Q5_K, 256 nibbles.
template <bool HasFifthBit>
void read_q4_or_q5_k(const Byte* in, Block& block) {
  block.scale = half_at(in);
  block.offset = half_at(in + 2);
  // The first four groups' factors have a byte each. Its spare bits are the high bits of the last
  // four groups' factors.
  for (int group = 0; group < 4; ++group) {
    const Byte factor = in[4 + group];
    const Byte offset_factor = in[8 + group];
    const Byte nibbles = in[12 + group];
    block.factors[group] = factor & 63;
    block.offset_factors[group] = -(offset_factor & 63);
    block.factors[group + 4] = (nibbles & 15) | factor >> 6 << 4;
    block.offset_factors[group + 4] = -(nibbles >> 4 | offset_factor >> 6 << 4);
  }
  const Byte* nibbles = in + (HasFifthBit ? 48 : 16);
  fill_codes<256>(block, [&](int i) {
    return field<4, 32>(nibbles, i) | (HasFifthBit ? field<1, 32>(in + 16, i) << 4 : 0);
  });
}

/// The codes' lower four bits and their upper two, 16 signed factors, scale.
void read_q6_k(const Byte* in, Block& block) {
  fill_codes<256>(block,
                  [&](int i) { return field<4, 64>(in, i) | field<2, 32>(in + 128, i) << 4; });
  for (int group = 0; group < 16; ++group) block.factors[group] = (in[192 + group] ^ 0x80) - 128;
  block.scale = half_at(in + 208);
}

struct Layout {
  Encoding encoding;
  std::int64_t bytes;
  void (*read)(const Byte*, Block&);
};

constexpr auto kLayouts = std::to_array<Layout>({
    {Encoding::Int8, 34, read_q8},
    {Encoding::Q4_0, 18, read_q4_or_q5<false, false>},
    {Encoding::Q4_1, 20, read_q4_or_q5<true, false>},
    {Encoding::Q5_0, 22, read_q4_or_q5<false, true>},
    {Encoding::Q5_1, 24, read_q4_or_q5<true, true>},
    {Encoding::Q2_K, 84, read_q2_k},
    {Encoding::Q3_K, 110, read_q3_k},
    {Encoding::Q4_K, 144, read_q4_or_q5_k<false>},
    {Encoding::Q5_K, 176, read_q4_or_q5_k<true>},
    {Encoding::Q6_K, 210, read_q6_k},
});

const Layout& layout_of(Encoding encoding) {
  const auto found = std::ranges::find(kLayouts, encoding, &Layout::encoding);
  if (found == kLayouts.end()) fail(ErrorCode::Internal, "ggml has no {}", name_of(encoding));
  return *found;
}

}  // namespace

std::int64_t ggml_block_bytes(Encoding encoding) { return layout_of(encoding).bytes; }

void repack_ggml_row(Encoding encoding, const std::byte* blocks, std::int64_t columns,
                     std::byte* row) {
  const Layout& layout = layout_of(encoding);
  const QuantLayout& target = quant_layout_of(encoding);
  const int strips = target.block / kStrip;
  const int groups = target.group > 0 ? target.block / target.group : 0;
  QuantisedRowWriter writer(encoding, columns, row);
  Block block;
  for (std::int64_t n = 0; n < columns / target.block; ++n) {
    layout.read(reinterpret_cast<const Byte*>(blocks + n * layout.bytes), block);
    writer.set_block(n, block.scale, block.offset);
    for (int group = 0; group < groups; ++group) {
      writer.set_group(n * groups + group, static_cast<std::int8_t>(block.factors[group]),
                       static_cast<std::int8_t>(block.offset_factors[group]));
    }
    for (std::int64_t strip = 0; strip < strips; ++strip)
      writer.set_codes(n * strips + strip,
                       std::span(block.codes).subspan(strip * kStrip).first<kStrip>());
  }
}

}  // namespace godwit
