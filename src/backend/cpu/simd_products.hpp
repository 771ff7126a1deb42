// Part of simd_kernels.hpp: matrix products. Each output is one chain of multiply-adds over the
// inputs in order, whatever the tile.

inline constexpr int kPerPanel = kPanel / kLanes;

inline void finish_output(float* out, Vec value, Activation activation, bool accumulate) {
  store(out, accumulate ? load(out) + value : activate(activation, value));
}

/// kRows rows against kPanels panels, with every sum in a register.
template <class T, int kRows, int kPanels>
void dense_tile(const DenseBlock& block, int first_row, int first_panel) {
  constexpr int kVectors = kPanels * kPerPanel;
  constexpr int kPrefetchAhead = 1024 / sizeof(T);
  const std::ptrdiff_t panel_size = std::ptrdiff_t{block.inputs} * kPanel;
  const T* weights = reinterpret_cast<const T*>(block.panels) + first_panel * panel_size;
  const Rows in = block.in.from(first_row);

  Vec sums[kRows][kVectors] = {};
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < block.inputs; ++i, weights += kPanel) {
    Vec w[kVectors];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      const T* panel = weights + v / kPerPanel * panel_size;
      if (v % kPerPanel == 0) prefetch(panel + kPrefetchAhead);
      w[v] = load(panel + std::ptrdiff_t{v % kPerPanel} * kLanes);
    }
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) {
      const Vec x = splat(in[row][i]);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) sums[row][v] = multiply_add(x, w[v], sums[row][v]);
    }
  }

  // Going through memory here lets the sums stay in registers above, with one copy of the epilogue.
  float results[kRows][kVectors][kLanes];
#pragma GCC unroll 16
  for (int n = 0; n < kRows * kVectors; ++n) {
    store(results[n / kVectors][n % kVectors], sums[n / kVectors][n % kVectors]);
  }
  const Rows out = block.out.from(first_row, std::ptrdiff_t{first_panel} * kPanel);
#pragma GCC unroll 1
  for (std::ptrdiff_t n = 0; n < std::ptrdiff_t{kRows} * kVectors; ++n) {
    finish_output(out[n / kVectors] + n % kVectors * kLanes,
                  load(results[n / kVectors][n % kVectors]), block.activation, block.accumulate);
  }
}

/// Few rows take several panels at once, for enough independent sums and streams from memory.
template <class T, int kRows, int kPanels>
void dense_rows(const DenseBlock& block, int first_row) {
  int panel = 0;
  for (; panel + kPanels <= block.panel_count; panel += kPanels) {
    dense_tile<T, kRows, kPanels>(block, first_row, panel);
  }
  for (; panel < block.panel_count; ++panel) dense_tile<T, kRows, 1>(block, first_row, panel);
}

template <class T>
void dense_as(const DenseBlock& block) {
  constexpr int kMostRows = 6;
  // Even tiles: 8 rows go as 4 + 4, since a tile of 2 would leave the multipliers idle.
  int row = 0;
  for (int tiles = (block.rows + kMostRows - 1) / kMostRows; tiles > 0; --tiles) {
    const int rows = (block.rows - row + tiles - 1) / tiles;
    switch (rows) {
      case 1: dense_rows<T, 1, 4>(block, row); break;
      case 2: dense_rows<T, 2, 2>(block, row); break;
      case 3: dense_rows<T, 3, 1>(block, row); break;
      case 4: dense_rows<T, 4, 1>(block, row); break;
      case 5: dense_rows<T, 5, 1>(block, row); break;
      default: dense_rows<T, kMostRows, 1>(block, row); break;
    }
    row += rows;
  }
}

template <class T>
void sparse_as(const SparseBlock& block) {
  constexpr int kVectors = kSparsePanel / kLanes;
  constexpr int kPerLine = 64 / sizeof(T);
  const T* panel = reinterpret_cast<const T*>(block.panel);
  Vec sums[kVectors] = {};
  for (const Active* input = block.active; input != block.active + block.count; ++input) {
    const T* ahead = panel + std::ptrdiff_t{input[kActiveLookAhead].index} * kSparsePanel;
    for (int i = 0; i < kSparsePanel; i += kPerLine) prefetch(ahead + i);
    const T* weights = panel + std::ptrdiff_t{input->index} * kSparsePanel;
    const Vec x = splat(input->value);
#pragma GCC unroll 16
    for (std::ptrdiff_t v = 0; v < kVectors; ++v)
      sums[v] = multiply_add(x, load(weights + v * kLanes), sums[v]);
  }
#pragma GCC unroll 16
  for (std::ptrdiff_t v = 0; v < kVectors; ++v) {
    finish_output(block.out + v * kLanes, sums[v], block.activation, block.accumulate);
  }
}
