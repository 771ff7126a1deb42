// Part of simd_kernels.hpp: the loop nest that all dense kernels share. A piece of a few panels
// stays in the L1 cache while tiles of rows are multiplied by it.

inline constexpr int kPerPanel = kPanel / kLanes;

inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

inline void finish(const float* sums, int size, const Epilogue& out) {
  float* to = out.rows.data;
  for (int i = 0; i < size; i += kLanes) {
    const Vec value = load(sums + i);
    store(to + i, out.accumulate ? load(to + i) + value : activate(out.activation, value));
  }
}

/// The same piece of kPanels panels, and a cursor over the rows to multiply by it.
template <int kPanels>
struct Piece {
  static constexpr std::ptrdiff_t kWidth = std::ptrdiff_t{kPanels} * kPanel;

  const DenseMatrix* matrix;
  const PieceLayout* layout;
  std::array<const std::byte*, kPanels> panels;
  const std::byte* in;
  float* sums;  ///< [row][kWidth]
  std::ptrdiff_t ahead = 0;
  std::ptrdiff_t step = 0;

  /// Spreads the prefetching of the next piece evenly over `tiles` tiles, each of which calls
  /// prefetch_next() `calls` times a strip, so that memory stays busy while they compute.
  void pace(int tiles, int calls) {
    constexpr std::ptrdiff_t kDistance = 512;  // Covers DRAM latency.
    // The first of several tiles reads the whole piece.
    ahead = kDistance + (tiles > 1 ? layout->bytes : 0);
    step = ceil_div(static_cast<int>(layout->bytes), tiles * calls * layout->strips);
  }
  void prefetch_next() {
#pragma GCC unroll 4
    for (const std::byte* panel : panels) prefetch(panel + ahead);
    ahead += step;
  }
  void advance(std::ptrdiff_t rows, std::ptrdiff_t row_bytes) {
    in += rows * row_bytes;
    sums += rows * kWidth;
  }
};

/// Calls `add(piece)` to accumulate each piece into its sums. Panels that are processed together
/// lie far apart, so that each belongs to its own long stream from memory.
template <int kPanels, class Add>
inline void for_pieces(const DenseBlock& block, Workspace& workspace, const Add& add) {
  constexpr std::ptrdiff_t kWidth = Piece<kPanels>::kWidth;
  static_assert(kPanels <= kMostPanels && kMostDenseRows * kWidth <= Workspace::kSums);
  const DenseMatrix& matrix = *block.matrix;
  const int apart = ceil_div(block.panels, kPanels);
  const int end = block.first_panel + block.panels;
  // Prefetch the start of every stream at once, so that their cache misses overlap.
  constexpr std::ptrdiff_t kStart = 1024;
  for (std::ptrdiff_t at = 0; at < kStart; at += kCacheLine) {
    for (std::ptrdiff_t panel = block.first_panel; panel < end; panel += apart)
      prefetch(matrix.data + panel * matrix.panel_bytes + at);
  }
  for (int first = block.first_panel; first < block.first_panel + apart; ++first) {
    std::fill_n(workspace.sums, block.rows * kWidth, 0.0F);
    for (int index = 0; index < matrix.pieces; ++index) {
      Piece<kPanels> piece{.matrix = &matrix,
                           .layout = &matrix.piece(index),
                           .in = block.in.data + index * block.in.piece_stride,
                           .sums = workspace.sums};
      for (int n = 0; n < kPanels; ++n) {
        // Past the last panel, the first is repeated and its sums are dropped.
        const int panel = first + n * apart < end ? first + n * apart : first;
        piece.panels[n] = matrix.data + panel * matrix.panel_bytes + index * matrix.whole.bytes;
      }
      if (index + 1 == matrix.pieces) {
        // The outputs are scattered cache lines, which the hardware prefetcher would miss.
        for (std::ptrdiff_t panel = first; panel < end; panel += apart) {
          for (int row = 0; row < block.rows; ++row) prefetch(block.out.rows[row] + panel * kPanel);
        }
      }
      add(piece);
    }
    for (std::ptrdiff_t n = 0, panel = first; panel < end; ++n, panel += apart) {
      for (int row = 0; row < block.rows; ++row)
        finish(workspace.sums + row * kWidth + n * kPanel, kPanel,
               block.out.from(row, panel * kPanel));
    }
  }
}

/// Calls `body` with `count`, which is from 1 to kMost, as a constant.
template <int kMost, class Body>
inline void with_count(int count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_count<kMost - 1>(count, body);
  }
  body(std::integral_constant<int, kMost>{});
}

/// Calls `tile(rows)` for tiles of balanced sizes: 8 rows go as 4 + 4 rather than 6 + 2, since a
/// tile of 2 would leave the FMA units idle.
template <int kMost, class Tile>
inline void for_tiles(int rows, const Tile& tile) {
  for (int tiles = ceil_div(rows, kMost); tiles > 0; --tiles) {
    const int some = rows == tiles * kMost ? kMost : ceil_div(rows, tiles);
    with_count<kMost>(some, tile);
    rows -= some;
  }
}
