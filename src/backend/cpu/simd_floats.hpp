// Part of simd_kernels.hpp: GEMV and GEMM in fp32. Each output is one chain of multiply-adds over
// the inputs in order, whatever the tile size.

inline constexpr int kFloatRows = 6;
/// The extra line keeps the rows of a tile out of each other's cache sets.
inline constexpr std::ptrdiff_t kFloatRowBytes = kPiece * sizeof(float) + kCacheLine;

inline void stage_floats(const float* in, int size, Staged row) {
  for (int first = 0; first < size; first += kPiece, row.data += row.piece_stride) {
    const int count = std::min(kPiece, size - first);
    auto* to = reinterpret_cast<float*>(row.data);
    std::fill(std::copy_n(in + first, count, to), to + round_up(count, kStrip), 0.0F);
  }
}

/// Inputs between two prefetches: a cache line of weights.
template <class T>
inline constexpr int kInputsInLine = kCacheLine / kPanel / sizeof(T);

template <int kRows, int kPanels, class T, std::size_t kCount>
void float_tile(Piece<kPanels>& shared, const std::array<const T*, kCount> weights) {
  constexpr int kVectors = kPanels * kPerPanel;
  Piece<kPanels> piece = shared;  // A copy can live in registers.
  Vec sums[kRows * kVectors];
#pragma GCC unroll 24
  for (std::ptrdiff_t n = 0; n < std::ptrdiff_t{kRows} * kVectors; ++n)
    sums[n] = load(piece.sums + n * kLanes);

  const auto* in = reinterpret_cast<const float*>(piece.in);
  const std::ptrdiff_t inputs = std::ptrdiff_t{piece.layout->strips} * kStrip;
  for (std::ptrdiff_t pair = 0; pair < inputs; pair += 2) {
#pragma GCC unroll 2
    for (std::ptrdiff_t i = pair; i < pair + 2; ++i) {
      if (i == pair || kInputsInLine<T> == 1) piece.prefetch_next();
      Vec w[kVectors];
#pragma GCC unroll 16
      for (std::ptrdiff_t v = 0; v < kVectors; ++v)
        w[v] = load(weights[v / kPerPanel] + i * kPanel + v % kPerPanel * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const Vec x = splat(in[row * (kFloatRowBytes / sizeof(float)) + i]);
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v)
          sums[row * kVectors + v] = multiply_add(x, w[v], sums[row * kVectors + v]);
      }
    }
  }

#pragma GCC unroll 24
  for (std::ptrdiff_t n = 0; n < std::ptrdiff_t{kRows} * kVectors; ++n)
    store(piece.sums + n * kLanes, sums[n]);
  shared.ahead = piece.ahead;
  shared.advance(kRows, kFloatRowBytes);
}

template <int kMostRows, int kPanels, class T>
void multiply_floats_as(const DenseBlock& block, Workspace& workspace) {
  for_pieces<kPanels>(block, workspace, [&](Piece<kPanels>& piece) {
    std::array<const T*, kPanels> weights{};
    for (int n = 0; n < kPanels; ++n) {
      weights[n] = reinterpret_cast<const T*>(piece.panels[n]);
      if constexpr (std::is_same_v<T, float>) {
        if (!is_quantised(block.matrix->encoding)) continue;
        float* widened = workspace.widened + std::ptrdiff_t{n} * kPanel * kPiece;
        dequantise_piece(piece, n, widened);
        weights[n] = widened;
      }
    }
    piece.pace(ceil_div(block.rows, kMostRows), kStrip / kInputsInLine<T>);
    // Dequantising reads a piece all at once, so prefetch a whole piece ahead.
    if (is_quantised(block.matrix->encoding)) piece.ahead = piece.layout->bytes;
    for_tiles<kMostRows>(block.rows, [&](auto rows) { float_tile<rows()>(piece, weights); });
  });
}

inline void multiply_floats(const DenseBlock& block, Workspace& workspace) {
  const bool halves = block.matrix->encoding == Encoding::F16;
  if (block.rows == 1) {
    return halves ? multiply_floats_as<1, kStreams, Half>(block, workspace)
                  : multiply_floats_as<1, kStreams, float>(block, workspace);
  }
  halves ? multiply_floats_as<kFloatRows, kTilePanels, Half>(block, workspace)
         : multiply_floats_as<kFloatRows, kTilePanels, float>(block, workspace);
}

inline constexpr DenseKernel kFloats{kFloatRowBytes, kFloatRows, stage_floats, multiply_floats};
