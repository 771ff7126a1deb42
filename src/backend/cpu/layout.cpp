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

void write_strips(int bits, const std::byte* from, std::ptrdiff_t strips, std::byte* to, int lane) {
  if (bits == 8) return interleave<Word>(from, strips * kQuads, to, lane);
  with_bits(bits, [&](auto constant) { write_planes<constant()>(from, strips, to, lane); });
}

CodeBook levels_of(const QuantLayout& quant, int bias) {
  CodeBook levels{};
  for (int code = 0; code < std::ssize(levels); ++code) {
    levels[code] = static_cast<std::int8_t>(
        bias + (quant.book != nullptr ? (*quant.book)[code] : code - quant.zero));
  }
  return levels;
}

template <int kBits>
std::array<std::uint8_t, kStrip> unpack_strip(const std::byte* from) {
  std::array<std::uint8_t, kStrip> codes{};
  for (int first = 0; first < kStrip; first += 8, from += kBits) {
    std::uint64_t stream = 0;
    std::memcpy(&stream, from, kBits);
    for (int i = 0; i < 8; ++i) codes[first + i] = stream >> i * kBits & ((1U << kBits) - 1);
  }
  return codes;
}

std::array<std::uint8_t, kStrip> strip_codes(int bits, const std::byte* row, std::ptrdiff_t strip) {
  return with_bits(bits, [&](auto constant) {
    return unpack_strip<constant()>(row + strip * kStrip / 8 * bits);
  });
}

int first_plane_bits(const QuantLayout& quant) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(quant.bits)));
}

/// Where a vector of outputs has its codes in a row of a SparseMatrix.
class VectorPlace {
 public:
  VectorPlace(const SparseMatrix& matrix, int vector)
      : low_bits_(first_plane_bits(matrix.quant)),
        high_bits_(matrix.quant.bits - low_bits_),
        low_bit_(vector / kQuad * low_bits_),
        high_bit_(vector / kQuad * high_bits_),
        low_(low_bit_ / 8 * matrix.lanes * kQuad + vector % kQuad),
        high_(matrix.second_plane + std::ptrdiff_t{high_bit_ / 8} * matrix.lanes * kQuad +
              vector % kQuad) {}

  void put(std::byte* row, std::ptrdiff_t lane, unsigned code) const {
    const unsigned low = low_bits_ == 8 ? code ^ 0x80U : code & ((1U << low_bits_) - 1);
    row[low_ + lane * kQuad] |= static_cast<std::byte>(low << low_bit_ % 8);
    if (high_bits_ > 0)
      row[high_ + lane * kQuad] |= static_cast<std::byte>(code >> low_bits_ << high_bit_ % 8);
  }

 private:
  int low_bits_, high_bits_, low_bit_, high_bit_;
  std::ptrdiff_t low_, high_;
};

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
      bias(quant.book != nullptr ? kByteBias : quant.zero),
      levels(levels_of(quant, bias)),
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
    write_strips(quant.bits, row + index * step.scales, own.strips, to + own.codes, lane);
  }
}

SparseMatrix::SparseMatrix(const WeightSpec& spec, int vector_lanes)
    : encoding(spec.encoding),
      quant(quant_layout_of(encoding)),
      levels(levels_of(quant, 0)),
      across_inputs(spec.use == WeightUse::Matrix),
      inputs(across_inputs ? spec.columns : spec.rows),
      outputs(across_inputs ? spec.rows : spec.columns),
      sections(quant, spec.columns),
      lanes(vector_lanes),
      span(kSpanVectors * lanes),
      width(round_up(outputs, span)),
      span_bytes(is_quantised(encoding) ? span * quant.bits / 8 : row_bytes(encoding, span)) {
  std::ptrdiff_t used = row_bytes(encoding, width);
  if (is_quantised(encoding)) {
    const auto plane_bytes = [&](int bits) { return round_up(width * bits / 8, lanes * kQuad); };
    second_plane = plane_bytes(first_plane_bits(quant));
    scales = second_plane + plane_bytes(quant.bits - first_plane_bits(quant));
    used = scales + (across_inputs ? 0 : width / kStrip * std::ptrdiff_t{sizeof(Half)});
  }
  // An odd number of cache lines spreads the same column of many rows over all cache sets.
  pitch = (ceil_div(used, kCacheLine) | 1) * kCacheLine;
}

std::ptrdiff_t SparseMatrix::bytes() const {
  const std::ptrdiff_t apart = across_inputs ? (sections.end - sections.scales) * width : 0;
  return inputs * pitch + apart + kCacheLine;
}

void SparseMatrix::write(int input, const std::byte* row) const {
  std::byte* to = data + input * pitch;
  if (!is_quantised(encoding)) {
    std::copy_n(row, row_bytes(encoding, outputs), to);
    return;
  }
  std::copy(row + sections.scales, row + sections.end, to + scales);
  const int vectors = kStrip / lanes;
  for (int strip = 0; strip < ceil_div(outputs, kStrip); ++strip) {
    const auto codes = strip_codes(quant.bits, row, strip);
    for (int v = 0; v < vectors; ++v) {
      const VectorPlace place(*this, strip * vectors + v);
      for (int lane = 0; lane < lanes; ++lane) place.put(to, lane, codes[v * lanes + lane]);
    }
  }
}

void SparseMatrix::write_codes(int output, const std::byte* row, int first_strip,
                               int end_strip) const {
  const VectorPlace place(*this, output / lanes);
  const int lane = output % lanes;
  const std::ptrdiff_t step = pitch;
  for (int strip = first_strip; strip < end_strip; ++strip) {
    const auto codes = strip_codes(quant.bits, row, strip);
    const int count = std::min(kStrip, inputs - strip * kStrip);
    std::byte* to = data + step * strip * kStrip;
    for (int i = 0; i < count; ++i) place.put(to + i * step, lane, codes[i]);
  }
}

void SparseMatrix::write_coefficients(int output, const std::byte* row) const {
  for (std::int64_t at = sections.scales; at < sections.factors; at += sizeof(Half))
    std::memcpy(coefficients(at) + output * sizeof(Half), row + at, sizeof(Half));
  for (std::int64_t at = sections.factors; at < sections.end; ++at)
    coefficients(at)[output] = row[at];
}

}  // namespace godwit::cpu
