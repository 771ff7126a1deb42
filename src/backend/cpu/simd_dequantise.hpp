// Part of simd_kernels.hpp: dequantising pieces.

inline constexpr std::uint32_t kEveryByte = 0x01010101;
inline constexpr float kTopByte = 0x1p24F;

/// Byte j of each word as a signed number, times kTopByte.
inline Vec top_byte(const Codes& bytes, int j) {
  return to_floats(j == 0 ? bytes << 24 : (j == 3 ? bytes & 0xFF000000U : move_to_top(bytes, j)));
}

/// One quad's bits from a plane whose words are `stride` bytes apart, shifted left by kShift.
template <int kWidth, int kShift = 0>
inline Codes read_plane(const std::byte* plane, std::ptrdiff_t stride, unsigned quad) {
  const Codes word = load_codes(plane + quad * kWidth / 8 * stride);
  if constexpr (kWidth == 8) return word;
  const auto from = static_cast<int>(quad * kWidth % 8);
  return (from >= kShift ? word >> (from - kShift) : word << (kShift - from)) &
         (((1U << kWidth) - 1) << kShift) * kEveryByte;
}

/// Reads a piece's biased levels: one quad in each lane, and one lane per output. kLookUp is needed
/// for a code book, and suits any 4-bit encoding.
template <int kBits, int kPanels, bool kLookUp = kBits == 4>
class LevelReader {
 public:
  explicit LevelReader(const Piece<kPanels>& piece) : table_(load_table(piece.matrix->levels)) {
    for (int n = 0; n < kPanels; ++n) codes_[n] = piece.panels[n] + piece.layout->codes;
  }

  Codes operator()(std::ptrdiff_t strip, int quad, std::ptrdiff_t v) const {
    constexpr int kLow = std::bit_floor(unsigned{kBits});
    constexpr std::ptrdiff_t kStride = std::ptrdiff_t{kPanel} * kQuad;
    const std::byte* words =
        codes_[v / kPerPanel] + strip * kBits * kStride + v % kPerPanel * sizeof(Codes);
    Codes codes = read_plane<kLow>(words, kStride, quad);
    if constexpr (kBits > kLow)
      codes = codes | read_plane<kBits - kLow, kLow>(words + kLow * kStride, kStride, quad);
    return kLookUp ? look_up(table_, codes) : codes;
  }

 private:
  Codes table_;
  std::array<const std::byte*, kPanels> codes_{};
};

/// A piece's scales or offsets, times their factors, for each group of inputs that shares them.
template <int kPanels>
struct GroupCoefficients {
  static constexpr int kSmallestGroup = 16;

  static GroupCoefficients scales(const Piece<kPanels>& piece) {
    GroupCoefficients result;
    result.fill(piece, 0, piece.layout->factors);
    return result;
  }
  /// Returns this, or null if the encoding has no offsets.
  const GroupCoefficients* fill_offsets(const Piece<kPanels>& piece) {
    if (!piece.matrix->quant.offsets) return nullptr;
    fill(piece, piece.layout->offsets, piece.layout->offset_factors);
    return this;
  }

  void fill(const Piece<kPanels>& piece, std::ptrdiff_t halves, std::ptrdiff_t factors) {
    const int group = piece.matrix->quant.group;
    const int count = piece.layout->strips * (group == kSmallestGroup ? 2 : 1);
    for (std::ptrdiff_t v = 0; v < std::ptrdiff_t{kPanels} * kPerPanel; ++v) {
      const std::byte* panel = piece.panels[v / kPerPanel];
      const auto* half = reinterpret_cast<const Half*>(panel + halves) + v % kPerPanel * kLanes;
      const auto* factor =
          reinterpret_cast<const std::int8_t*>(panel + factors) + v % kPerPanel * kLanes;
      if (group == 0) {
        for (std::ptrdiff_t n = 0; n < count; ++n) of[n][v] = load(half + n * kPanel);
        continue;
      }
      // In encodings with groups, a piece is exactly one block.
      const Vec unit = load(half);
#pragma GCC unroll 8
      for (std::ptrdiff_t n = 0; n < count; ++n) of[n][v] = unit * load(factor + n * kPanel);
    }
  }

  Vec operator()(std::ptrdiff_t group, std::ptrdiff_t v) const { return of[group][v]; }

  Vec of[kPiece / kSmallestGroup][kPanels * kPerPanel];
};

template <int kBits>
void dequantise_as(const Piece<1>& piece, float* out) {
  const QuantLayout& quant = piece.matrix->quant;
  const LevelReader<kBits, 1> levels(piece);
  const auto scales = GroupCoefficients<1>::scales(piece);
  GroupCoefficients<1> storage;
  const auto* offsets = storage.fill_offsets(piece);
  const std::uint32_t rebias = (kByteBias - piece.matrix->bias) * kEveryByte;
  const int halved = static_cast<int>(quant.group == GroupCoefficients<1>::kSmallestGroup);
  for (int strip = 0; strip < piece.layout->strips; ++strip) {
    for (std::ptrdiff_t v = 0; v < kPerPanel; ++v) {
#pragma GCC unroll 2
      for (int quad = 0; quad < kQuads; ++quad) {
        const int group = (strip * 2 + quad / (kQuads / 2)) >> (1 - halved);
        const Vec scale = scales.of[group][v] * splat(1 / kTopByte);
        const Vec offset = offsets != nullptr ? offsets->of[group][v] : splat(0);
        const Codes bytes = (levels(strip, quad, v) + rebias) ^ kByteBias * kEveryByte;
        float* to = out + std::ptrdiff_t{strip * kQuads + quad} * kQuad * kPanel + v * kLanes;
#pragma GCC unroll 4
        for (int j = 0; j < kQuad; ++j, to += kPanel)
          store(to, multiply_add(scale, top_byte(bytes, j), offset));
      }
    }
  }
}

/// Dequantises one panel's piece, of any encoding, to F32.
template <int kPanels>
inline void dequantise_piece(const Piece<kPanels>& all, int panel, float* out) {
  const Piece<1> piece{all.matrix, all.layout, {all.panels[panel]}};
  with_bits(piece.matrix->quant.bits, [&](auto bits) { dequantise_as<bits()>(piece, out); });
}
