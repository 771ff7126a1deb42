// GEMV and GEMM with weights of 4 to 8 bits, in integers. Each strip of inputs is quantised to 16
// bits with its own scale, which loses less than rounding to fp16. A strip's sum is exact, and
// strips are added in order, whatever the tile size.
//
// It is included after simd_kernels.hpp, and the instruction set must also define:
//
//   kIntegerRows: the rows of a tile; highest(a): the largest lane
//   store_quads(to, a, b): stores two vectors of whole numbers, as two words per quad
//   Levels; widen(codes): converts a quad of unsigned bytes in each lane, less kWidenBias
//   Dot: a sum in each lane, which starts as Dot{}; to_floats(dot)
//   add_first_half, add_second_half(dot, levels, quad): together, they add a quad's dot product

struct RoundedStrip {
  /// The largest value that splits into two signed bytes, as NEON needs.
  static constexpr float kLargest = 127 * 256 + 127;

  std::int32_t quads[kQuads][2];
  float scale;
  float sums[3];  ///< Of the rounded inputs: of all, then of each half.
};

inline constexpr std::ptrdiff_t kStrips = kPiece / kStrip;
inline constexpr std::ptrdiff_t kIntegerRowBytes = kStrips * sizeof(RoundedStrip);

inline void round_strip(const float* in, RoundedStrip& out) {
  Vec largest = splat(1e-30F);
  for (int i = 0; i < kStrip; i += kLanes)
    largest = max(max(load(in + i), splat(0) - load(in + i)), largest);
  const float scale = highest(largest) * (1 / RoundedStrip::kLargest);
  const Vec gain = splat(1 / scale);
  const Vec rounder = splat(0x1.8p23F);
  constexpr int kHalf = kStrip / 2;
  Vec sums[2] = {splat(0), splat(0)};
  for (int i = 0; i < kStrip; i += 2 * kLanes) {
    const Vec a = multiply_add(load(in + i), gain, rounder) - rounder;
    const Vec b = multiply_add(load(in + i + kLanes), gain, rounder) - rounder;
    store_quads(out.quads[i / kQuad], a, b);
    sums[i / kHalf] = sums[i / kHalf] + a;
    sums[(i + kLanes) / kHalf] = sums[(i + kLanes) / kHalf] + b;
  }
  const float first = total(sums[0]);
  const float second = total(sums[1]);
  // An input that is not finite leaves NaN in the sum, which reaches the output.
  out.scale = scale;
  out.sums[0] = (first + second) * scale;
  out.sums[1] = first * scale;
  out.sums[2] = second * scale;
}

inline void stage_integers(const float* in, int size, Staged row) {
  for (int first = 0; first < size; first += kStrip) {
    auto* strips = reinterpret_cast<RoundedStrip*>(row.data + first / kPiece * row.piece_stride);
    RoundedStrip& out = strips[first % kPiece / kStrip];
    if (first + kStrip <= size) {
      round_strip(in + first, out);
    } else {
      std::array<float, kStrip> padded{};
      std::copy(in + first, in + size, padded.begin());
      round_strip(padded.data(), out);
    }
  }
}

/// Decodes levels from the matrix as they are needed.
template <int kBits, int kPanels, bool kLookUp = kBits == 4>
struct DirectLevels {
  /// One for each line of a strip's codes, and one for its scales.
  static constexpr int kPrefetches = kBits + 1;

  explicit DirectLevels(const Piece<kPanels>& piece) : reader(piece) {}

  LevelReader<kBits, kPanels, kLookUp> reader;

  Levels operator()(std::ptrdiff_t strip, int quad, std::ptrdiff_t v) const {
    return widen(reader(strip, quad, v));
  }
};

/// Levels decoded once into scratch memory, for many tiles.
template <int kPanels>
struct StoredLevels {
  static constexpr int kPrefetches = 2;
  /// With fewer, storing the levels gains nothing.
  static constexpr int kLeastTiles = 5;

  Levels* levels;

  Levels& operator()(std::ptrdiff_t strip, int quad, std::ptrdiff_t v) const {
    return levels[(strip * kQuads + quad) * kPanels * kPerPanel + v];
  }
};

/// Reads scales from the matrix, for encodings without per-group factors.
template <int kPanels>
struct PlainScales {
  std::array<const std::byte*, kPanels> panels;

  Vec operator()(std::ptrdiff_t strip, std::ptrdiff_t v) const {
    return load(reinterpret_cast<const Half*>(panels[v / kPerPanel]) + strip * kPanel +
                v % kPerPanel * kLanes);
  }
};

/// A strip has kGroups groups, each with its own scale. `offsets` is null if there are none.
template <int kRows, int kGroups, int kPanels, class Source, class Scales>
void integer_tile(Piece<kPanels>& shared, const Source source, const Scales& scales,
                  const GroupCoefficients<kPanels>* offsets = nullptr) {
  constexpr int kVectors = kPanels * kPerPanel;
  // A GEMV's extra panels only add memory streams, so they are computed one after another.
  constexpr int kTogether = std::min(kPanels, kTilePanels) * kPerPanel;
  constexpr int kSteps = kVectors / kTogether * kQuads;
  constexpr int kGroupQuads = kQuads / kGroups;
  Piece<kPanels> piece = shared;  // A copy can live in registers.
  const auto* in = reinterpret_cast<const RoundedStrip*>(piece.in);
  const std::ptrdiff_t strips = piece.layout->strips;
  const auto unbias = static_cast<float>(kWidenBias - piece.matrix->bias);
  for (std::ptrdiff_t strip = 0; strip < strips; ++strip, ++in) {
    piece.prefetch_next();
#pragma GCC unroll 8
    for (int part = 0; part < kVectors / kTogether * kGroups; ++part) {
      const int first = part / kGroups * kTogether;
      const int group = part % kGroups;
      Dot dots[kRows][kTogether] = {};
#pragma GCC unroll 8
      for (int index = 0; index < kGroupQuads; ++index) {
        const int quad = group * kGroupQuads + index;
        constexpr int kSpread = Source::kPrefetches - 1;
        if ((part * kGroupQuads + index + 1) * kSpread % kSteps < kSpread) piece.prefetch_next();
        Levels levels[kTogether];
#pragma GCC unroll 4
        for (int v = 0; v < kTogether; ++v) levels[v] = source(strip, quad, first + v);
#pragma GCC unroll 64
        for (int n = 0; n < 2 * kRows * kTogether; ++n) {
          const int row = n / kTogether % kRows;
          const int v = n % kTogether;
          const std::int32_t* inputs = in[row * kStrips].quads[quad];
          Dot& dot = dots[row][v];
          dot = n < kRows * kTogether ? add_first_half(dot, levels[v], inputs)
                                      : add_second_half(dot, levels[v], inputs);
        }
      }

      const auto add_terms = [&](auto with_offsets) {
#pragma GCC unroll 32
        for (std::ptrdiff_t n = 0; n < std::ptrdiff_t{kRows} * kTogether; ++n) {
          const std::ptrdiff_t row = n / kTogether;
          const std::ptrdiff_t v = first + n % kTogether;
          const RoundedStrip& own = in[row * kStrips];
          const Vec inputs = splat(own.sums[kGroups - 1 + group]);
          float* sums = piece.sums + (row * kVectors + v) * kLanes;
          const Vec dot = to_floats(dots[row][n % kTogether]);
          const Vec term = with_offsets && kWidenBias == 0
                               ? dot * splat(own.scale)
                               : multiply_add(dot, splat(own.scale), inputs * splat(unbias));
          Vec sum = multiply_add(term, scales(strip * kGroups + group, v), load(sums));
          if (with_offsets) sum = multiply_add((*offsets)(strip, v), inputs, sum);
          store(sums, sum);
        }
      };
      // Encodings with offsets have whole strips for groups, and no bias.
      kGroups == 1 && offsets != nullptr ? add_terms(std::true_type{})
                                         : add_terms(std::false_type{});
    }
  }
  shared.ahead = piece.ahead;
  shared.advance(kRows, kIntegerRowBytes);
}

template <int kBits, int kGroups, bool kBook>
void multiply_one_row(const DenseBlock& block, Workspace& workspace) {
  for_pieces<kStreams>(block, workspace, [&](Piece<kStreams>& piece) {
    const DirectLevels<kBits, kStreams, kBook> direct(piece);
    piece.pace(1, direct.kPrefetches);
    // A piece starts with its scales, which would halve the prefetch distance for short codes.
    if constexpr (kBits < 8) piece.ahead += 2 * piece.layout->codes;
    if constexpr (kBook || kBits == 8) {
      integer_tile<1, 1>(piece, direct, PlainScales<kStreams>{piece.panels});
    } else {
      GroupCoefficients<kStreams> offsets;
      integer_tile<1, kGroups>(piece, direct, GroupCoefficients<kStreams>::scales(piece),
                               offsets.fill_offsets(piece));
    }
  });
}

template <int kBits, int kGroups>
void multiply_rows(const DenseBlock& block, Workspace& workspace) {
  // Codes in two planes take so long to decode that storing their levels always pays.
  constexpr bool kOnePlane = kBits == 4 || kBits == 8;
  for_pieces<kTilePanels>(block, workspace, [&](Piece<kTilePanels>& piece) {
    const DirectLevels<kBits, kTilePanels> direct(piece);
    const StoredLevels<kTilePanels> stored{reinterpret_cast<Levels*>(workspace.converted)};
    const auto scales = GroupCoefficients<kTilePanels>::scales(piece);
    GroupCoefficients<kTilePanels> storage;
    const auto* offsets = storage.fill_offsets(piece);
    const int tiles = ceil_div(block.rows, kIntegerRows);
    const auto multiply_by = [&](const auto& source) {
      for_tiles<kIntegerRows>(block.rows, [&](auto rows) {
        integer_tile<rows(), kGroups>(piece, source, scales, offsets);
      });
    };
    if constexpr (kOnePlane) {
      if (tiles < stored.kLeastTiles) {
        piece.pace(tiles, direct.kPrefetches);
        return multiply_by(direct);
      }
    }
    piece.pace(tiles, stored.kPrefetches);
    // Few tiles would not prefetch every line.
    const std::ptrdiff_t ahead = piece.layout->codes + piece.layout->bytes;
    for (std::ptrdiff_t strip = 0; strip < piece.layout->strips; ++strip) {
#pragma GCC unroll 8
      for (int quad = 0; quad < kQuads; ++quad) {
        if (!kOnePlane && quad < kBits) {
          for (const std::byte* panel : piece.panels)
            prefetch(panel + ahead + (strip * kBits + quad) * kCacheLine);
        }
#pragma GCC unroll 4
        for (int v = 0; v < kTilePanels * kPerPanel; ++v)
          stored(strip, quad, v) = direct(strip, quad, v);
      }
    }
    multiply_by(stored);
  });
}

template <int kBits, int kGroups = 1, bool kBook = false>
void multiply_integers_as(const DenseBlock& block, Workspace& workspace) {
  block.rows == 1 ? multiply_one_row<kBits, kGroups, kBook>(block, workspace)
                  : multiply_rows<kBits, kGroups>(block, workspace);
}

inline void multiply_integers(const DenseBlock& block, Workspace& workspace) {
  if (block.matrix->encoding == Encoding::Q6_K) return multiply_integers_as<6, 2>(block, workspace);
  if (block.matrix->quant.book != nullptr)
    return multiply_integers_as<4, 1, true>(block, workspace);
  switch (block.matrix->quant.bits) {
    case 4: return multiply_integers_as<4>(block, workspace);
    case 5: return multiply_integers_as<5>(block, workspace);
    case 6: return multiply_integers_as<6>(block, workspace);
    default: return multiply_integers_as<8>(block, workspace);
  }
}

inline constexpr DenseKernel kIntegers{kIntegerRowBytes, kIntegerRows, stage_integers,
                                       multiply_integers};

inline const DenseKernel& integers_or_floats(const DenseMatrix& matrix, int /*rows*/, bool narrow) {
  return narrow && matrix.quant.bits >= 4 ? kIntegers : kFloats;
}
