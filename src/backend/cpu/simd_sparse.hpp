// Part of simd_kernels.hpp: matmuls that skip zero inputs. Each output is one chain of
// multiply-adds over the non-zero inputs in order, whatever the block.

inline constexpr std::ptrdiff_t kSpan = std::ptrdiff_t{kSpanVectors} * kLanes;

inline ActiveList list_active(const float* in, int first, int end, Active* out) {
  Active* next = out;
  for (; first < end; first += kActiveRun) {
    std::uint64_t found = 0;
    for (int i = 0; i < kActiveRun; i += kLanes)
      found |= std::uint64_t{non_zero(load(in + first + i))} << i;
    if (end - first < kActiveRun) found &= (std::uint64_t{1} << (end - first)) - 1;
    for (; found != 0; found &= found - 1) {
      const int index = first + std::countr_zero(found);
      *next++ = {index, in[index]};
    }
  }
  std::fill_n(next, 2 * kActiveGroup, Active{0, 0});
  return {out, next};
}

/// Adds a group of inputs to a row's sums. kBits of 16 and 32 mean unquantised weights.
template <int kBits>
void add_group(const SparseBlock& block, const Active* group, int count, float* all_sums) {
  constexpr bool kQuantised = kBits <= 8;
  constexpr std::ptrdiff_t kSpanBytes = kSpan * kBits / 8;
  constexpr int kSpanStrips = kSpan / kStrip;
  using Plain = std::conditional_t<kBits == 16, Half, float>;
  const SparseMatrix& matrix = *block.matrix;
  const int spans = block.spans;
  const Codes table = load_table(matrix.levels);

  const std::byte* rows[2 * kActiveGroup];  // This group's, then the next one's.
  for (int n = 0; n < 2 * kActiveGroup; ++n) rows[n] = matrix.data + group[n].index * matrix.pitch;
  float gains[kActiveGroup][kQuantised ? kMostSparseOutputs / kStrip : 1];
  for (int n = 0; n < kActiveGroup; ++n) {
    if constexpr (kQuantised) {
      std::ptrdiff_t at =
          matrix.scales + std::ptrdiff_t{sizeof(Half)} * block.first_span * kSpanStrips;
      for (int strip = 0; strip < spans * kSpanStrips;
           strip += kLanes, at += kLanes * sizeof(Half)) {
        prefetch(rows[kActiveGroup + n] + at);
        store(gains[n] + strip,
              splat(group[n].value / kTopByte) * load(reinterpret_cast<const Half*>(rows[n] + at)));
      }
    } else {
      gains[n][0] = group[n].value;
    }
  }

  std::ptrdiff_t at = block.first_span * kSpanBytes;
  for (int span = 0; span < spans; ++span, at += kSpanBytes, all_sums += kSpan) {
    Vec sums[kSpanVectors];
#pragma GCC unroll 8
    for (std::ptrdiff_t v = 0; v < kSpanVectors; ++v) sums[v] = load(all_sums + v * kLanes);
#pragma GCC unroll 2
    for (int n = 0; n < count; ++n) {
      for (int line = 0; line < kSpanBytes; line += kCacheLine)
        prefetch(rows[kActiveGroup + n] + at + line);
#pragma GCC unroll 8
      for (std::ptrdiff_t v = 0; v < kSpanVectors; ++v) {
        if constexpr (kQuantised) {
          Codes levels = read_plane<kBits>(rows[n] + at, sizeof(Codes), v / kQuad);
          if constexpr (kBits == 4) levels = look_up(table, levels);
          sums[v] = multiply_add(
              splat(gains[n][std::ptrdiff_t{span} * kSpanStrips + v * kLanes / kStrip]),
              top_byte(levels, static_cast<int>(v % kQuad)), sums[v]);
        } else {
          const Vec weights = load(reinterpret_cast<const Plain*>(rows[n] + at) + v * kLanes);
          sums[v] = multiply_add(splat(gains[n][0]), weights, sums[v]);
        }
      }
    }
#pragma GCC unroll 8
    for (std::ptrdiff_t v = 0; v < kSpanVectors; ++v) store(all_sums + v * kLanes, sums[v]);
  }
}

/// The rows advance through the inputs together, so that they share weights through the cache.
inline void sparse(const SparseBlock& block, Workspace& workspace) {
  const SparseMatrix& matrix = *block.matrix;
  auto* add = add_group<4>;
  if (matrix.encoding == Encoding::Int8) add = add_group<8>;
  if (matrix.encoding == Encoding::F16) add = add_group<16>;
  if (matrix.encoding == Encoding::F32) add = add_group<32>;

  const std::ptrdiff_t width = block.spans * kSpan;
  std::fill_n(workspace.sums, block.rows * width, 0.0F);
  std::array<ActiveList, kMostSparseRows> left{};
  std::copy_n(block.in, block.rows, left.begin());
  const std::ptrdiff_t stretch = kCacheBytes / 2 / (block.spans * matrix.span_bytes + kCacheLine);
  for (std::ptrdiff_t first = 0; first < matrix.inputs; first += stretch) {
    for (int row = 0; row < block.rows; ++row) {
      auto& [next, end] = left[row];
      for (; next < end && next->index < first + stretch; next += kActiveGroup) {
        const auto count = static_cast<int>(std::min<std::ptrdiff_t>(end - next, kActiveGroup));
        add(block, next, count, workspace.sums + row * width);
      }
    }
  }

  for (int row = 0; row < block.rows; ++row) {
    finish(workspace.sums + row * width, static_cast<int>(width),
           block.out.from(row, block.first_span * kSpan));
  }
}
