// Part of simd_kernels.hpp: matmuls that skip zero inputs. An output's terms are added in the order
// of the non-zero inputs, whatever the block.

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

/// Reads one input's weights, a span at a time. kBits of 16 and 32 mean unquantised weights. With
/// kCodes it gives the codes, which is quicker, rather than their levels.
template <int kBits, bool kCodes = false>
class SpanReader {
 public:
  static constexpr bool kQuantised = kBits <= 8;
  /// What the weights that are read must be multiplied by, beside their scales.
  static constexpr float kUnit = kQuantised ? 1 / kTopByte : 1;

  explicit SpanReader(const SparseMatrix& matrix)
      : table_(load_table(matrix.levels)),
        bias_((kByteBias - matrix.quant.zero) * kEveryByte),
        second_plane_(matrix.second_plane) {}

  void prefetch_span(const std::byte* row, std::ptrdiff_t span) const {
    for (int line = 0; line < kSpan * kLow / 8; line += kCacheLine)
      prefetch(row + span * (kSpan * kLow / 8) + line);
    if constexpr (kBits > kLow) prefetch(row + second_plane_ + span * (kSpan * (kBits - kLow) / 8));
  }

  Vec operator()(const std::byte* row, std::ptrdiff_t span, int v) const {
    const std::byte* own = row + span * (kSpan * kLow / 8);
    if constexpr (!kQuantised) {
      return load(reinterpret_cast<const std::conditional_t<kBits == 16, Half, float>*>(own) +
                  std::ptrdiff_t{v} * kLanes);
    } else {
      const auto quad = static_cast<unsigned>(span * (kSpanVectors / kQuad) + v / kQuad);
      Codes codes = kLow < 4 ? read_plane<kLow>(row, sizeof(Codes), quad)
                             : read_plane<kLow>(own, sizeof(Codes), v / kQuad);
      if constexpr (kBits > kLow)
        codes = codes | read_plane<kBits - kLow>(row + second_plane_, sizeof(Codes), quad) << kLow;
      if constexpr (kBits == 4 && !kCodes) {
        codes = look_up(table_, codes);
      } else if constexpr (kBits < 8 && !kCodes) {
        codes = (codes + bias_) ^ kByteBias * kEveryByte;
      }
      return top_byte(codes, v % kQuad);
    }
  }

 private:
  static constexpr int kLow = std::bit_floor(unsigned{kBits});

  Codes table_;
  std::uint32_t bias_;
  std::ptrdiff_t second_plane_;
};

/// Adds the next few inputs to a row's sums, if each has scales of its own or none. Returns how
/// many.
template <int kBits>
int add_inputs(const SparseBlock& block, ActiveList list, float* all_sums) {
  constexpr bool kQuantised = SpanReader<kBits>::kQuantised;
  constexpr int kSpanStrips = kSpan / kStrip;
  const SparseMatrix& matrix = *block.matrix;
  const int spans = block.spans;
  const SpanReader<kBits> reader(matrix);
  const Active* group = list.begin;
  const auto count = static_cast<int>(std::min<std::ptrdiff_t>(list.end - group, kActiveGroup));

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
        store(gains[n] + strip, splat(group[n].value * reader.kUnit) *
                                    load(reinterpret_cast<const Half*>(rows[n] + at)));
      }
    } else {
      gains[n][0] = group[n].value;
    }
  }

  const std::ptrdiff_t first_span = block.first_span;
  for (std::ptrdiff_t span = 0; span < spans; ++span, all_sums += kSpan) {
    Vec sums[kSpanVectors];
#pragma GCC unroll 8
    for (std::ptrdiff_t v = 0; v < kSpanVectors; ++v) sums[v] = load(all_sums + v * kLanes);
#pragma GCC unroll 2
    for (int n = 0; n < count; ++n) {
      reader.prefetch_span(rows[kActiveGroup + n], first_span + span);
#pragma GCC unroll 8
      for (int v = 0; v < kSpanVectors; ++v) {
        const float gain = gains[n][kQuantised ? span * kSpanStrips + v * kLanes / kStrip : 0];
        sums[v] = multiply_add(splat(gain), reader(rows[n], first_span + span, v), sums[v]);
      }
    }
#pragma GCC unroll 8
    for (std::ptrdiff_t v = 0; v < kSpanVectors; ++v) store(all_sums + v * kLanes, sums[v]);
  }
  return count;
}

/// Every output's scale or offset for one group of inputs.
class SharedCoefficients {
 public:
  SharedCoefficients(const SparseMatrix& matrix, int input, std::int64_t halves,
                     std::int64_t factors)
      : halves_(reinterpret_cast<const Half*>(matrix.coefficients(
            halves + (input >> std::countr_zero<unsigned>(matrix.quant.block)) * 2L))),
        factors_(matrix.quant.group == 0
                     ? nullptr
                     : reinterpret_cast<const std::int8_t*>(matrix.coefficients(
                           factors + (input >> std::countr_zero<unsigned>(matrix.quant.group))))),
        width_(matrix.width) {}

  /// sums = `term(v)` * coefficient + `before(v)`, for the span that starts at `output`.
  template <class Term, class Before>
  void add(std::ptrdiff_t output, Vec* sums, const Term& term, const Before& before) const {
    for (int line = 0; line < kSpan; line += kCacheLine / 2)
      prefetch(halves_ + width_ + output + line);
    if (factors_ == nullptr) {
#pragma GCC unroll 8
      for (std::ptrdiff_t v = 0; v < kSpanVectors; ++v)
        sums[v] = multiply_add(term(v), load(halves_ + output + v * kLanes), before(v));
      return;
    }
    for (int line = 0; line < kSpan; line += kCacheLine)
      prefetch(factors_ + 2 * width_ + output + line);
#pragma GCC unroll 8
    for (std::ptrdiff_t v = 0; v < kSpanVectors; ++v) {
      const std::ptrdiff_t at = output + v * kLanes;
      sums[v] = multiply_add(term(v), load(halves_ + at) * load(factors_ + at), before(v));
    }
  }

 private:
  const Half* halves_;
  const std::int8_t* factors_;
  std::ptrdiff_t width_;
};

/// The same where the blocks run across the inputs. It takes those that share their scales.
template <int kBits, bool kCodes>
int add_group(const SparseBlock& block, ActiveList list, float* all_sums) {
  const SparseMatrix& matrix = *block.matrix;
  const SpanReader<kBits, kCodes> reader(matrix);
  const int input = list.begin->index;
  const int last = input | ((matrix.quant.group > 0 ? matrix.quant.group : kStrip) - 1);
  const std::byte* rows[kStrip];
  const std::byte* later_rows[kStrip];
  float gains[kStrip];
  float all = 0;
  int count = 0;
  for (const Active* next = list.begin; next < list.end && next->index <= last; ++next, ++count) {
    rows[count] = matrix.data + next->index * matrix.pitch;
    later_rows[count] = matrix.data + next[kActiveGroup].index * matrix.pitch;
    gains[count] = next->value * reader.kUnit;
    all += next->value;
  }
  const QuantisedSections& at = matrix.sections;
  const SharedCoefficients scales(matrix, input, at.scales, at.factors);
  const SharedCoefficients offsets(matrix, input, at.offsets, at.offset_factors);
  const float start = kCodes ? all * static_cast<float>(-matrix.quant.zero) : 0;
  const bool has_offsets = matrix.quant.offsets;

  const std::ptrdiff_t end = block.first_span + block.spans;
  for (std::ptrdiff_t span = block.first_span; span < end; ++span, all_sums += kSpan) {
    Vec sums[kSpanVectors];
#pragma GCC unroll 8
    for (Vec& sum : sums) sum = splat(start);
    for (int n = 0; n < count; ++n) {
      reader.prefetch_span(later_rows[n], span);
#pragma GCC unroll 8
      for (int v = 0; v < kSpanVectors; ++v)
        sums[v] = multiply_add(splat(gains[n]), reader(rows[n], span, v), sums[v]);
    }
    const auto own = [&](std::ptrdiff_t v) { return sums[v]; };
    scales.add(span * kSpan, sums, own,
               [&](std::ptrdiff_t v) { return load(all_sums + v * kLanes); });
    if (has_offsets)
      offsets.add(span * kSpan, sums, [&](std::ptrdiff_t) { return splat(all); }, own);
#pragma GCC unroll 8
    for (std::ptrdiff_t v = 0; v < kSpanVectors; ++v) store(all_sums + v * kLanes, sums[v]);
  }
  return count;
}

inline auto* sparse_step(const SparseMatrix& matrix) {
  if (matrix.across_inputs && matrix.quant.book != nullptr) return &add_group<4, false>;
  if (matrix.across_inputs)
    return with_bits(matrix.quant.bits, [](auto bits) { return &add_group<bits(), (bits() < 8)>; });
  switch (matrix.encoding) {
    case Encoding::F32: return &add_inputs<32>;
    case Encoding::F16: return &add_inputs<16>;
    case Encoding::Int8: return &add_inputs<8>;
    case Encoding::Int6: return &add_inputs<6>;
    default: return &add_inputs<4>;
  }
}

/// The rows advance through the inputs together, so that they share weights through the cache.
inline void sparse(const SparseBlock& block, Workspace& workspace) {
  const SparseMatrix& matrix = *block.matrix;
  auto* add = sparse_step(matrix);
  const std::ptrdiff_t width = block.spans * kSpan;
  std::fill_n(workspace.sums, block.rows * width, 0.0F);
  std::array<ActiveList, kMostSparseRows> left{};
  std::copy_n(block.in, block.rows, left.begin());
  const std::ptrdiff_t stretch = kCacheBytes / 2 / (block.spans * matrix.span_bytes + kCacheLine);
  for (std::ptrdiff_t first = 0; first < matrix.inputs; first += stretch) {
    for (int row = 0; row < block.rows; ++row) {
      auto& [next, end] = left[row];
      while (next < end && next->index < first + stretch)
        next += add(block, {next, end}, workspace.sums + row * width);
    }
  }

  for (int row = 0; row < block.rows; ++row) {
    finish(workspace.sums + row * width, static_cast<int>(width),
           block.out.from(row, block.first_span * kSpan));
  }
}
