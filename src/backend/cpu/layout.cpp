#include "backend/cpu/layout.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/integer.hpp"

namespace godwit::cpu {
namespace {

using Word = std::uint32_t;

/// Scatters consecutive items to one output's lane of a panel.
template <class Item>
void interleave(const std::byte* from, std::ptrdiff_t count, std::byte* to, int lane) {
  for (std::ptrdiff_t i = 0; i < count; ++i)
    std::memcpy(to + (i * kPanel + lane) * sizeof(Item), from + i * sizeof(Item), sizeof(Item));
}

/// Spreads the four lowest codes of `stream` over the bytes of a word.
Word spread(std::uint64_t stream, int bits) {
  const Word mask = (1U << bits) - 1;
  Word quad = 0;
  for (int j = 0; j < kQuad; ++j) quad |= (static_cast<Word>(stream >> j * bits) & mask) << j * 8;
  return quad;
}

/// Converts strips of a quantised row's codes to bit planes, which also take kBits words a strip.
template <int kBits>
void write_planes(const std::byte* from, std::ptrdiff_t strips, std::byte* to, int lane) {
  constexpr int kLow = std::bit_floor(unsigned{kBits});
  constexpr int kHigh = kBits - kLow;
  for (std::ptrdiff_t strip = 0; strip < strips; ++strip) {
    std::array<Word, kBits> words{};
    const auto place = [&](int first, int width, int quad, Word codes) {
      words[first + quad * width / 8] |= (codes & ((1U << width) - 1) * 0x01010101U)
                                         << quad * width % 8;
    };
    for (int quad = 0; quad < kQuads; quad += 2, from += kBits) {
      std::uint64_t stream = 0;
      std::memcpy(&stream, from, kBits);
      for (int n = 0; n < 2; ++n) {
        const Word codes = spread(stream >> n * kQuad * kBits, kBits);
        place(0, kLow, quad + n, codes);
        if constexpr (kHigh > 0) place(kLow, kHigh, quad + n, codes >> kLow);
      }
    }
    interleave<Word>(reinterpret_cast<const std::byte*>(words.data()), kBits,
                     to + strip * sizeof words * kPanel, lane);
  }
}

void write_codes(int bits, const std::byte* from, std::ptrdiff_t strips, std::byte* to, int lane) {
  switch (bits) {
    case 2: return write_planes<2>(from, strips, to, lane);
    case 3: return write_planes<3>(from, strips, to, lane);
    case 4: return write_planes<4>(from, strips, to, lane);
    case 5: return write_planes<5>(from, strips, to, lane);
    case 6: return write_planes<6>(from, strips, to, lane);
    default: return interleave<Word>(from, strips * kQuads, to, lane);
  }
}

CodeBook levels_of(const QuantLayout& quant, int bias) {
  CodeBook levels{};
  for (int code = 0; code < std::ssize(levels); ++code) {
    levels[code] = static_cast<std::int8_t>(
        bias + (quant.book != nullptr ? (*quant.book)[code] : code - quant.zero));
  }
  return levels;
}

}  // namespace

PieceLayout::PieceLayout(Encoding encoding, int inputs)
    : strips(ceil_div(inputs, kStrip)),
      bytes(kPanel * row_bytes(encoding, round_up(inputs, kStrip))) {
  if (!is_quantised(encoding)) return;
  const QuantisedSections row(quant_layout_of(encoding), inputs);
  offsets = kPanel * (row.offsets - row.scales);
  factors = kPanel * (row.factors - row.scales);
  offset_factors = kPanel * (row.offset_factors - row.scales);
  codes = kPanel * (row.end - row.scales);
}

DenseMatrix::DenseMatrix(const WeightSpec& spec)
    : encoding(spec.encoding),
      quant(quant_layout_of(encoding)),
      levels(levels_of(quant, kLevelBias)),
      inputs(spec.columns),
      panels(ceil_div(spec.rows, kPanel)),
      pieces(ceil_div(inputs, kPiece)),
      whole(encoding, kPiece),
      last(encoding, inputs - (pieces - 1) * kPiece),
      panel_bytes((pieces - 1) * whole.bytes + last.bytes) {}

void DenseMatrix::write(int output, const std::byte* row) const {
  std::byte* to = data + output / kPanel * panel_bytes;
  const int lane = output % kPanel;
  if (encoding == Encoding::F32) return interleave<float>(row, inputs, to, lane);
  if (encoding == Encoding::F16) return interleave<Half>(row, inputs, to, lane);

  const QuantisedSections all(quant, inputs);
  const QuantisedSections step(quant, kPiece);
  for (int index = 0; index < pieces; ++index, to += whole.bytes) {
    const PieceLayout& own = piece(index);
    const std::byte* halves = row + index * (step.offsets - step.scales);
    const std::byte* bytes = row + index * (step.offset_factors - step.factors);
    interleave<Half>(halves + all.scales, own.offsets / kPanel / 2, to, lane);
    interleave<Half>(halves + all.offsets, (own.factors - own.offsets) / kPanel / 2,
                     to + own.offsets, lane);
    interleave<std::int8_t>(bytes + all.factors, (own.offset_factors - own.factors) / kPanel,
                            to + own.factors, lane);
    interleave<std::int8_t>(bytes + all.offset_factors, (own.codes - own.offset_factors) / kPanel,
                            to + own.offset_factors, lane);
    write_codes(quant.bits, row + index * step.scales, own.strips, to + own.codes, lane);
  }
}

SparseMatrix::SparseMatrix(const WeightSpec& spec, int vector_lanes)
    : encoding(spec.encoding),
      levels(levels_of(quant_layout_of(encoding), 0)),
      inputs(spec.rows),
      outputs(spec.columns),
      lanes(vector_lanes),
      span(kSpanVectors * lanes),
      span_bytes(is_quantised(encoding) ? span * quant_layout_of(encoding).bits / 8
                                        : row_bytes(encoding, span)),
      scales(ceil_div(outputs, span) * span_bytes),
      // An odd number of cache lines spreads the same column of many rows over all cache sets.
      pitch((ceil_div(row_bytes(encoding, round_up(outputs, span)), kCacheLine) | 1) * kCacheLine) {
}

void SparseMatrix::write(int input, const std::byte* row) const {
  std::byte* to = data + input * pitch;
  if (!is_quantised(encoding)) {
    std::copy_n(row, row_bytes(encoding, outputs), to);
    return;
  }
  const QuantisedSections all(quant_layout_of(encoding), outputs);
  std::copy(row + all.scales, row + all.end, to + scales);
  for (int first = 0; first < outputs; first += span, to += span_bytes) {
    for (int v = 0; v < kSpanVectors && first + v * lanes < outputs; ++v) {
      const int output = first + v * lanes;
      if (encoding == Encoding::Int8) {
        for (int lane = 0; lane < lanes; ++lane)
          to[(v / kQuad * lanes + lane) * kQuad + v % kQuad] = row[output + lane] ^ std::byte{0x80};
      } else {
        for (int lane = 0; lane < lanes; ++lane) {
          const std::byte code = row[(output + lane) / 2] >> lane % 2 * 4 & std::byte{0xF};
          to[lane * kQuad + v % kQuad] |= code << v / kQuad * 4;
        }
      }
    }
  }
}

}  // namespace godwit::cpu
