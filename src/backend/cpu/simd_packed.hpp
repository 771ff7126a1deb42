// Part of simd_kernels.hpp: reading packed pieces.

inline constexpr std::uint32_t kEveryByte = 0x01010101;
/// What top_byte() multiplies by.
inline constexpr float kTopByte = 0x1p24F;

/// Byte j of each word, as a signed number.
inline Vec top_byte(const Codes& bytes, int j) {
  return to_floats(j == 0 ? bytes << 24 : (j == 3 ? bytes & 0xFF000000U : move_to_top(bytes, j)));
}

/// One quad's codes from a plane whose words are `stride` bytes apart.
template <int kWidth>
inline Codes read_plane(const std::byte* plane, std::ptrdiff_t stride, int quad) {
  const Codes word = load_codes(plane + quad * kWidth / 8 * stride);
  if constexpr (kWidth == 8) return word;
  return (word >> quad * kWidth % 8) & ((1U << kWidth) - 1) * kEveryByte;
}

/// Gives the biased levels of a piece, a quad for each of a vector's outputs.
template <int kBits, int kPanels>
class LevelReader {
 public:
  explicit LevelReader(const Piece<kPanels>& piece)
      : table_(load_table(piece.matrix->levels)),
        bias_((kLevelBias - piece.matrix->packing.zero) * kEveryByte) {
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
struct Multipliers {
  static constexpr int kSmallestGroup = 16;

  static Multipliers scales(const Piece<kPanels>& piece) {
    return {piece, 0, piece.layout->factors};
  }
  static Multipliers offsets(const Piece<kPanels>& piece) {
    return {piece, piece.layout->offsets, piece.layout->offset_factors};
  }

  Multipliers(const Piece<kPanels>& piece, std::ptrdiff_t halves, std::ptrdiff_t factors) {
    const int group = piece.matrix->packing.group;
    const int count = piece.layout->strips * (group == kSmallestGroup ? 2 : 1);
    for (std::ptrdiff_t n = 0; n < count; ++n) {
#pragma GCC unroll 16
      for (std::ptrdiff_t v = 0; v < std::ptrdiff_t{kPanels} * kPerPanel; ++v) {
        const std::byte* panel = piece.panels[v / kPerPanel];
        const auto* half = reinterpret_cast<const Half*>(panel + halves) + v % kPerPanel * kLanes;
        const auto* factor =
            reinterpret_cast<const std::int8_t*>(panel + factors) + v % kPerPanel * kLanes;
        // Where there are groups, the piece is one block.
        of[n][v] = group == 0 ? load(half + n * kPanel) : load(half) * load(factor + n * kPanel);
      }
    }
  }

  Vec operator()(std::ptrdiff_t group, std::ptrdiff_t v) const { return of[group][v]; }

  Vec of[kPiece / kSmallestGroup][kPanels * kPerPanel];
};

template <int kBits>
void widen_as(const Piece<1>& piece, float* out) {
  const QuantLayout& packing = piece.matrix->packing;
  const LevelReader<kBits, 1> levels(piece);
  const auto scales = Multipliers<1>::scales(piece);
  const auto offsets = packing.offsets ? Multipliers<1>::offsets(piece) : scales;
  const int halved = static_cast<int>(packing.group == Multipliers<1>::kSmallestGroup);
  for (int strip = 0; strip < piece.layout->strips; ++strip) {
    for (std::ptrdiff_t v = 0; v < kPerPanel; ++v) {
#pragma GCC unroll 2
      for (int quad = 0; quad < kQuads; ++quad) {
        const int group = (strip * 2 + quad / (kQuads / 2)) >> (1 - halved);
        const Vec scale = scales.of[group][v] * splat(1 / kTopByte);
        const Vec offset = packing.offsets ? offsets.of[group][v] : splat(0);
        const Codes bytes = levels(strip, quad, v) ^ kLevelBias * kEveryByte;
        float* to = out + std::ptrdiff_t{strip * kQuads + quad} * kQuad * kPanel + v * kLanes;
#pragma GCC unroll 4
        for (int j = 0; j < kQuad; ++j, to += kPanel)
          store(to, multiply_add(scale, top_byte(bytes, j), offset));
      }
    }
  }
}

/// Decodes one panel's packed piece, of any encoding, as an F32 one.
template <int kPanels>
inline void widen_to_floats(const Piece<kPanels>& all, int panel, float* out) {
  const Piece<1> piece{all.matrix, all.layout, {all.panels[panel]}};
  switch (piece.matrix->packing.bits) {
    case 2: return widen_as<2>(piece, out);
    case 3: return widen_as<3>(piece, out);
    case 4: return widen_as<4>(piece, out);
    case 5: return widen_as<5>(piece, out);
    case 6: return widen_as<6>(piece, out);
    default: return widen_as<8>(piece, out);
  }
}
