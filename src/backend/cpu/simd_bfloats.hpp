// Part of kernels_avx512.cpp: GEMMs with inputs and weights rounded to bf16.

// NOLINTBEGIN(bugprone-macro-parentheses): these are attributes.
#define GODWIT_BF16 __attribute__((target(GODWIT_AVX512 ",avx512bf16")))
#define GODWIT_AMX __attribute__((target(GODWIT_AVX512 ",amx-tile,amx-bf16")))
// NOLINTEND(bugprone-macro-parentheses)

/// With fewer rows the matmul is memory-bound, and converting the weights gains nothing.
inline constexpr int kLeastBfloatRows = 16;
inline constexpr std::ptrdiff_t kBfloatRowBytes = kPiece * sizeof(BFloat16) + kCacheLine;
/// A converted piece is [pair of inputs][kPanel][2], so a pair takes one line.
inline constexpr std::ptrdiff_t kBfloatPieceBytes = kPiece / 2 * kCacheLine;

GODWIT_BF16 inline __m512i to_bfloats(Vec low, Vec high) {
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low));
}

GODWIT_BF16 inline void stage_bfloats(const float* in, int size, Staged row) {
  for (int first = 0; first < size; first += kStrip) {
    const int high = std::clamp(size - first - kLanes, 0, kLanes);
    _mm512_storeu_si512(
        row.data + first / kPiece * row.piece_stride + first % kPiece * sizeof(BFloat16),
        to_bfloats(load(in + first, std::min(size - first, kLanes)),
                   load(in + first + kLanes, high)));
  }
}

template <class T>
GODWIT_BF16 void pair_up(const T* weights, int strips, std::byte* out) {
  const Codes lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const __m512i order = raw(lanes | (lanes + kLanes) << 16);
  for (int pair = 0; pair < strips * kStrip / 2; ++pair, weights += 2 * kPanel, out += kCacheLine) {
    _mm512_store_si512(
        out, _mm512_permutexvar_epi16(order, to_bfloats(load(weights), load(weights + kPanel))));
  }
}

inline void convert(const Piece<kTilePanels>& piece, Workspace& workspace) {
  for (int n = 0; n < kTilePanels; ++n) {
    std::byte* out = workspace.converted + n * kBfloatPieceBytes;
    if (is_quantised(piece.matrix->encoding)) {
      dequantise_piece(piece, n, workspace.widened);
      pair_up(workspace.widened, piece.layout->strips, out);
    } else {
      pair_up(reinterpret_cast<const Half*>(piece.panels[n]), piece.layout->strips, out);
    }
  }
}

template <int kRows>
GODWIT_BF16 void bfloat_tile(Piece<kTilePanels>& shared, const std::byte* weights) {
  Piece<kTilePanels> piece = shared;  // A copy can live in registers.
  Vec sums[kRows * kTilePanels];
#pragma GCC unroll 24
  for (std::ptrdiff_t n = 0; n < std::ptrdiff_t{kRows} * kTilePanels; ++n)
    sums[n] = load(piece.sums + n * kLanes);
  const auto* in = reinterpret_cast<const float*>(piece.in);  // A pair is moved as one float.
  const int pairs = piece.layout->strips * kStrip / 2;
  for (int pair = 0; pair < pairs; ++pair, weights += kCacheLine) {
    piece.prefetch_next();
#pragma GCC unroll 24
    for (int n = 0; n < kRows * kTilePanels; ++n) {
      const Vec x = splat(in[n / kTilePanels * (kBfloatRowBytes / sizeof(float)) + pair]);
      const Codes w = load_codes(weights + n % kTilePanels * kBfloatPieceBytes);
      sums[n] =
          _mm512_dpbf16_ps(sums[n], reinterpret_cast<__m512bh>(x), reinterpret_cast<__m512bh>(w));
    }
  }
#pragma GCC unroll 24
  for (std::ptrdiff_t n = 0; n < std::ptrdiff_t{kRows} * kTilePanels; ++n)
    store(piece.sums + n * kLanes, sums[n]);
  shared.ahead = piece.ahead;
  shared.advance(kRows, kBfloatRowBytes);
}

inline void multiply_bfloats(const DenseBlock& block, Workspace& workspace) {
  for_pieces<kTilePanels>(block, workspace, [&](Piece<kTilePanels>& piece) {
    convert(piece, workspace);
    const int tiles = ceil_div(block.rows, kFloatRows);
    piece.pace(tiles, kStrip / 2);
    for (int tile = 0; tile < tiles; ++tile) bfloat_tile<kFloatRows>(piece, workspace.converted);
  });
}

/// The AMX tile configuration: every tile register is 16 rows of 64 bytes.
struct alignas(64) TileShapes {
  std::uint8_t palette = 1;
  std::uint8_t reserved[15] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

inline constexpr int kAmxRows = 32;

/// kAmxRows rows times two panels at once, in four tiles of sums, two of inputs, two of weights.
GODWIT_AMX inline void amx_tile(Piece<kTilePanels>& piece, const std::byte* weights,
                                int prefetches) {
  constexpr std::ptrdiff_t kWidth = Piece<kTilePanels>::kWidth;
  constexpr std::ptrdiff_t kSumStride = kWidth * sizeof(float);
  asm volatile("" ::: "memory");  // GCC does not know that loading a tile reads memory.
  for (std::ptrdiff_t panel = 0; panel < kTilePanels; panel += 2) {
    float* upper = piece.sums + panel * kPanel;
    float* lower = upper + 16 * kWidth;
    _tile_loadd(0, upper, kSumStride);
    _tile_loadd(1, upper + kPanel, kSumStride);
    _tile_loadd(2, lower, kSumStride);
    _tile_loadd(3, lower + kPanel, kSumStride);
    for (std::ptrdiff_t strip = 0; strip < piece.layout->strips; ++strip) {
      const std::byte* in = piece.in + strip * kCacheLine;
      const std::byte* left = weights + panel * kBfloatPieceBytes + strip * 16 * kCacheLine;
      _tile_loadd(4, in, kBfloatRowBytes);
      _tile_loadd(6, left, kCacheLine);
      _tile_dpbf16ps(0, 4, 6);
      _tile_loadd(7, left + kBfloatPieceBytes, kCacheLine);
      _tile_dpbf16ps(1, 4, 7);
      _tile_loadd(5, in + 16 * kBfloatRowBytes, kBfloatRowBytes);
      _tile_dpbf16ps(2, 5, 6);
      _tile_dpbf16ps(3, 5, 7);
      for (int n = 0; n < prefetches; ++n) piece.prefetch_next();
    }
    _tile_stored(0, upper, kSumStride);
    _tile_stored(1, upper + kPanel, kSumStride);
    _tile_stored(2, lower, kSumStride);
    _tile_stored(3, lower + kPanel, kSumStride);
  }
  asm volatile("" ::: "memory");
  piece.advance(kAmxRows, kBfloatRowBytes);
}

GODWIT_AMX inline void claim_tiles() {
  static constexpr TileShapes kShapes;
  _tile_loadconfig(&kShapes);
}

/// Saves the OS from storing the tile registers at every context switch.
GODWIT_AMX inline void release_tiles() { _tile_release(); }

inline void multiply_with_amx(const DenseBlock& block, Workspace& workspace) {
  claim_tiles();
  for_pieces<kTilePanels>(block, workspace, [&](Piece<kTilePanels>& piece) {
    convert(piece, workspace);
    const int tiles = ceil_div(block.rows, kAmxRows);
    const int steps = tiles * kTilePanels / 2;
    const int prefetches =
        ceil_div(static_cast<int>(piece.layout->bytes), steps * piece.layout->strips * kCacheLine);
    piece.pace(steps, prefetches);
    for (int tile = 0; tile < tiles; ++tile) amx_tile(piece, workspace.converted, prefetches);
  });
  release_tiles();
}

inline constexpr DenseKernel kBfloats{kBfloatRowBytes, kFloatRows, stage_bfloats, multiply_bfloats};
inline constexpr DenseKernel kAmx{kBfloatRowBytes, kAmxRows, stage_bfloats, multiply_with_amx};

/// Quantised weights stay with the integer kernel, which is as quick and more exact.
inline const DenseKernel& bfloats_for_halves(const DenseMatrix& matrix, int rows, bool narrow) {
  const bool pays = narrow && rows >= kLeastBfloatRows && matrix.encoding == Encoding::F16;
  return pays ? kBfloats : vnni::integers_or_floats(matrix, rows, narrow);
}

inline const DenseKernel& amx_for_many_rows(const DenseMatrix& matrix, int rows, bool narrow) {
  // AMX needs more rows to beat the integer kernel than to beat the float kernel.
  const int least = is_quantised(matrix.encoding) ? 2 * kLeastBfloatRows : kLeastBfloatRows;
  const bool pays = narrow && rows >= least && matrix.encoding != Encoding::F32;
  return pays ? kAmx : vnni::integers_or_floats(matrix, rows, narrow);
}
