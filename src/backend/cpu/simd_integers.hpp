// GEMV and GEMM with 4-bit and 8-bit weights, in integers. Each strip of inputs is quantised to 16
// bits with its own scale, which loses less than rounding to fp16. A strip's sum is exact, and
// strips are added in order, whatever the tile size.
//
// It is included after simd_kernels.hpp, and the instruction set must also define:
//
//   kIntegerRows: the rows of a tile; highest(a): the largest lane
//   store_quads(to, a, b): stores two vectors of whole numbers, as two words per quad
//   Levels; widen(codes): converts a quad of biased levels in each lane to Levels
//   Dot: a sum in each lane; start_dot(bias correction); to_floats(dot)
//   add_first_half, add_second_half(dot, levels, quad): together, they add a quad's dot product

struct RoundedStrip {
  /// The largest value that splits into two signed bytes, as NEON needs.
  static constexpr float kLargest = 127 * 256 + 127;

  std::int32_t quads[kQuads][2];
  float scale;
  std::int32_t correction;  ///< -kLevelBias times the inputs' sum.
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
  Vec sums = splat(0);
  for (int i = 0; i < kStrip; i += 2 * kLanes) {
    const Vec a = multiply_add(load(in + i), gain, rounder) - rounder;
    const Vec b = multiply_add(load(in + i + kLanes), gain, rounder) - rounder;
    store_quads(out.quads[i / kQuad], a, b);
    sums = sums + (a + b);
  }
  // An input that is not finite leaves NaN in the sum, which must reach the output.
  const float all = total(sums);
  out.scale = std::isnan(all) ? all : scale;
  out.correction = std::isnan(all) ? 0 : -kLevelBias * static_cast<std::int32_t>(all);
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
template <int kBits, int kPanels>
struct DirectLevels {
  /// One for each line of a strip's codes, and one for its scales.
  static constexpr int kPrefetches = kBits + 1;

  LevelReader<kBits, kPanels> reader;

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

template <int kRows, int kPanels, class Source, class Scales>
void integer_tile(Piece<kPanels>& shared, const Source source, const Scales& scales) {
  constexpr int kVectors = kPanels * kPerPanel;
  // A GEMV's extra panels only add memory streams, so they are computed one after another.
  constexpr int kTogether = std::min(kPanels, kTilePanels) * kPerPanel;
  constexpr int kSteps = kVectors / kTogether * kQuads;
  Piece<kPanels> piece = shared;  // A copy can live in registers.
  const auto* in = reinterpret_cast<const RoundedStrip*>(piece.in);
  const std::ptrdiff_t strips = piece.layout->strips;
  for (std::ptrdiff_t strip = 0; strip < strips; ++strip, ++in) {
    piece.prefetch_next();
#pragma GCC unroll 4
    for (int first = 0; first < kVectors; first += kTogether) {
      Dot dots[kRows][kTogether];
#pragma GCC unroll 32
      for (int n = 0; n < kRows * kTogether; ++n)
        dots[n / kTogether][n % kTogether] = start_dot(in[n / kTogether * kStrips].correction);

#pragma GCC unroll 8
      for (int quad = 0; quad < kQuads; ++quad) {
        const int step = first / kTogether * kQuads + quad + 1;
        if (step * (Source::kPrefetches - 1) % kSteps == 0) piece.prefetch_next();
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

#pragma GCC unroll 32
      for (std::ptrdiff_t n = 0; n < std::ptrdiff_t{kRows} * kTogether; ++n) {
        const std::ptrdiff_t row = n / kTogether;
        const std::ptrdiff_t v = first + n % kTogether;
        const Vec scale = scales(strip, v) * splat(in[row * kStrips].scale);
        float* sums = piece.sums + (row * kVectors + v) * kLanes;
        store(sums, multiply_add(to_floats(dots[row][n % kTogether]), scale, load(sums)));
      }
    }
  }
  shared.ahead = piece.ahead;
  shared.advance(kRows, kIntegerRowBytes);
}

/// Adds each strip's offset times the sum of its inputs.
template <int kPanels>
void add_offsets(Piece<kPanels> piece, int rows) {
  const auto offsets = GroupCoefficients<kPanels>::offsets(piece);
  for (int row = 0; row < rows; ++row, piece.advance(1, kIntegerRowBytes)) {
    const auto* in = reinterpret_cast<const RoundedStrip*>(piece.in);
    for (int strip = 0; strip < piece.layout->strips; ++strip) {
      const Vec all =
          splat(static_cast<float>(in[strip].correction) * (in[strip].scale / -kLevelBias));
      for (std::ptrdiff_t v = 0; v < std::ptrdiff_t{kPanels} * kPerPanel; ++v) {
        float* sums = piece.sums + v * kLanes;
        store(sums, multiply_add(offsets.of[strip][v], all, load(sums)));
      }
    }
  }
}

template <int kMostRows, int kPanels, int kBits>
void multiply_integers_as(const DenseBlock& block, Workspace& workspace) {
  for_pieces<kPanels>(block, workspace, [&](Piece<kPanels>& piece) {
    if (block.matrix->quant.offsets) add_offsets(piece, block.rows);
    const DirectLevels<kBits, kPanels> direct{LevelReader<kBits, kPanels>(piece)};
    int rows = block.rows;
    piece.pace(ceil_div(rows, kMostRows), direct.kPrefetches);
    if constexpr (kMostRows == 1) {
      // A piece starts with its scales, which would halve the prefetch distance for 4-bit codes.
      if constexpr (kBits == 4) piece.ahead += 2 * piece.layout->codes;
      if (block.matrix->quant.group == 0)
        return integer_tile<1>(piece, direct, PlainScales<kPanels>{piece.panels});
    }
    const auto scales = GroupCoefficients<kPanels>::scales(piece);
    if constexpr (kMostRows > 1) {
      const StoredLevels<kPanels> stored{reinterpret_cast<Levels*>(workspace.converted)};
      if (rows >= stored.kLeastTiles * kMostRows) {
        for (int strip = 0; strip < piece.layout->strips; ++strip) {
#pragma GCC unroll 8
          for (int quad = 0; quad < kQuads; ++quad) {
#pragma GCC unroll 4
            for (int v = 0; v < kPanels * kPerPanel; ++v)
              stored(strip, quad, v) = direct(strip, quad, v);
          }
        }
        piece.pace(rows / kMostRows, stored.kPrefetches);
        for (; rows >= kMostRows; rows -= kMostRows) integer_tile<kMostRows>(piece, stored, scales);
      }
    }
    for_tiles<kMostRows>(rows, [&](auto some) { integer_tile<some()>(piece, direct, scales); });
  });
}

inline void multiply_integers(const DenseBlock& block, Workspace& workspace) {
  const bool bytes = block.matrix->quant.bits == 8;
  if (block.rows == 1) {
    return bytes ? multiply_integers_as<1, kStreams, 8>(block, workspace)
                 : multiply_integers_as<1, kStreams, 4>(block, workspace);
  }
  bytes ? multiply_integers_as<kIntegerRows, kTilePanels, 8>(block, workspace)
        : multiply_integers_as<kIntegerRows, kTilePanels, 4>(block, workspace);
}

inline constexpr DenseKernel kIntegers{kIntegerRowBytes, kIntegerRows, stage_integers,
                                       multiply_integers};

inline const DenseKernel& integers_or_floats(const DenseMatrix& matrix, int /*rows*/, bool narrow) {
  return narrow && (matrix.quant.bits == 4 || matrix.quant.bits == 8) ? kIntegers : kFloats;
}
