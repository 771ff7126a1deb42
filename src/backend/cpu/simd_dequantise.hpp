// Part of simd_kernels.hpp: dequantising pieces.

inline constexpr std::uint32_t kEveryByte = 0x01010101;
inline constexpr float kTopByte = 0x1p24F;

/// Byte j of each word as a signed number, times kTopByte.
inline Vec top_byte(const Codes& bytes, int j) {
  return to_floats(j == 0 ? bytes << 24 : (j == 3 ? bytes & 0xFF000000U : move_to_top(bytes, j)));
}

/// One quad's codes from a plane whose words are `stride` bytes apart.
template <int kWidth>
inline Codes read_plane(const std::byte* plane, std::ptrdiff_t stride, unsigned quad) {
  const Codes word = load_codes(plane + quad * kWidth / 8 * stride);
  if constexpr (kWidth == 8) return word;
  return (word >> static_cast<int>(quad * kWidth % 8)) & ((1U << kWidth) - 1) * kEveryByte;
}

/// Reads a piece's biased levels: one quad in each lane, and one lane per output.
template <int kBits, int kPanels>
class LevelReader {
 public:
  explicit LevelReader(const Piece<kPanels>& piece)
      : table_(load_table(piece.matrix->levels)),
        bias_((kLevelBias - piece.matrix->quant.zero) * kEveryByte) {
    for (int n = 0; n < kPanels; ++n) codes_[n] = piece.panels[n] + piece.layout->codes;
  }

  Codes operator()(std::ptrdiff_t strip, int quad, std::ptrdiff_t v) const {
    constexpr int kLow = std::bit_floor(unsigned{kBits});
    constexpr std::ptrdiff_t kStride = std::ptrdiff_t{kPanel} * kQuad;
    const std::byte* words =
        codes_[v / kPerPanel] + strip * kBits * kStride + v % kPerPanel * sizeof(Codes);
    Codes codes = read_plane<kLow>(words, kStride, quad);
    if constexpr (kBits > kLow)
      codes = codes | read_plane<kBits - kLow>(words + kLow * kStride, kStride, quad) << kLow;
    if constexpr (kBits == 4) return look_up(table_, codes);
    return kBits == 8 ? codes : codes + bias_;
  }

 private:
  Codes table_;
  std::uint32_t bias_;
  std::array<const std::byte*, kPanels> codes_{};
};

/// A piece's scales or offsets, times their factors, for each group of inputs that shares them.
template <int kPanels>
struct GroupCoefficients {
  static constexpr int kSmallestGroup = 16;

  static GroupCoefficients scales(const Piece<kPanels>& piece) {
    return {piece, 0, piece.layout->factors};
  }
  static GroupCoefficients offsets(const Piece<kPanels>& piece) {
    return {piece, piece.layout->offsets, piece.layout->offset_factors};
  }

  GroupCoefficients(const Piece<kPanels>& piece, std::ptrdiff_t halves, std::ptrdiff_t factors) {
    const int group = piece.matrix->quant.group;
    const int count = piece.layout->strips * (group == kSmallestGroup ? 2 : 1);
    for (std::ptrdiff_t n = 0; n < count; ++n) {
#pragma GCC unroll 16
      for (std::ptrdiff_t v = 0; v < std::ptrdiff_t{kPanels} * kPerPanel; ++v) {
        const std::byte* panel = piece.panels[v / kPerPanel];
        const auto* half = reinterpret_cast<const Half*>(panel + halves) + v % kPerPanel * kLanes;
        const auto* factor =
            reinterpret_cast<const std::int8_t*>(panel + factors) + v % kPerPanel * kLanes;
        // In encodings with groups, a piece is exactly one block.
        of[n][v] = group == 0 ? load(half + n * kPanel) : load(half) * load(factor + n * kPanel);
      }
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
  const auto offsets = quant.offsets ? GroupCoefficients<1>::offsets(piece) : scales;
  const int halved = static_cast<int>(quant.group == GroupCoefficients<1>::kSmallestGroup);
  for (int strip = 0; strip < piece.layout->strips; ++strip) {
    for (std::ptrdiff_t v = 0; v < kPerPanel; ++v) {
#pragma GCC unroll 2
      for (int quad = 0; quad < kQuads; ++quad) {
        const int group = (strip * 2 + quad / (kQuads / 2)) >> (1 - halved);
        const Vec scale = scales.of[group][v] * splat(1 / kTopByte);
        const Vec offset = quant.offsets ? offsets.of[group][v] : splat(0);
        const Codes bytes = levels(strip, quad, v) ^ kLevelBias * kEveryByte;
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
