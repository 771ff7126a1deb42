// Part of simd_kernels.hpp: products with packed matrices, which are widened in registers.

/// What decoding a Packing takes. The first two are the quick ways for Godwit's own schemes.
enum class Unpack { Integers, Book, Any };

/// Calls `visit(input, vector, weights)` for kPanels packed panels, input by input.
template <Unpack kUnpack, int kPanels, class Visit>
inline void for_weights(const DenseBlock& block, int first_panel, const Visit& visit) {
  constexpr int kVectors = kPanels * kPerPanel;
  const Packing packing = packing_of(block.encoding);
  const PackedSections sections(packing, block.inputs);
  const std::ptrdiff_t panel_bytes = sections.end * kPanel;
  const std::byte* panels = block.panels + first_panel * panel_bytes;
  // The place of vector v of an item of `size` bytes, `offset` bytes into a packed row.
  const auto item = [&](std::ptrdiff_t v, std::ptrdiff_t offset, std::ptrdiff_t size) {
    return panels + v / kPerPanel * panel_bytes + offset * kPanel + v % kPerPanel * kLanes * size;
  };
  const Codes mask = splat_code((1U << packing.bits) - 1);
  const Vec zero = splat(static_cast<float>(packing.zero));
  const CodeBook book = packing.book != nullptr ? *packing.book : CodeBook{};
  const int group = packing.group > 0 ? packing.group : kStrip;

  for (int first = 0; first < block.inputs; first += group) {
    const std::ptrdiff_t block_index = first / packing.block;
    const auto read = [&](int v, std::ptrdiff_t halves, std::ptrdiff_t factors) {
      const Vec shared = load(reinterpret_cast<const Half*>(item(v, halves + block_index * 2, 2)));
      if (kUnpack != Unpack::Any || packing.group == 0) return shared;
      return shared *
             load(reinterpret_cast<const std::int8_t*>(item(v, factors + first / group, 1)));
    };
    Vec scales[kVectors];
    Vec offsets[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      scales[v] = read(v, sections.scales, sections.factors);
      offsets[v] = kUnpack == Unpack::Any && packing.offsets
                       ? read(v, sections.offsets, sections.offset_factors)
                       : splat(0);
    }

    for (int input = first; input < std::min(first + group, block.inputs); ++input) {
      const unsigned bit = input * packing.bits;
      const std::ptrdiff_t word = std::ptrdiff_t{bit / 32} * 4;
      const bool straddles = kUnpack == Unpack::Any && bit % 32 + packing.bits > 32;
      const Codes shift = splat_code(bit % 32);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        if (v % kPerPanel == 0) prefetch(item(v, word + 64, 4));
        Codes codes = shift_right(load_codes(item(v, word, 4)), shift);
        if (straddles)
          codes = codes | shift_left(load_codes(item(v, word + 4, 4)), splat_code(32 - bit % 32));
        codes = codes & mask;
        const Vec level = kUnpack == Unpack::Book ? look_up(book, codes) : to_floats(codes) - zero;
        visit(input, v,
              kUnpack == Unpack::Any ? multiply_add(scales[v], level, offsets[v])
                                     : scales[v] * level);
      }
    }
  }
}

template <Unpack kUnpack, int kPanels>
void packed_row(const DenseBlock& block, int first_panel) {
  Vec sums[kPanels * kPerPanel] = {};
  const float* in = block.in[0];
  for_weights<kUnpack, kPanels>(block, first_panel, [&](int input, int v, Vec weights) {
    sums[v] = multiply_add(splat(in[input]), weights, sums[v]);
  });
#pragma GCC unroll 8
  for (int v = 0; v < kPanels * kPerPanel; ++v) {
    finish_output(block.out.from(0, first_panel * kPanel + v * kLanes).data, sums[v],
                  block.activation, block.accumulate);
  }
}

/// One row multiplies as it unpacks. Several share the unpacking, one panel at a time.
template <Unpack kUnpack>
void dense_packed(const DenseBlock& block) {
  constexpr int kTogether = 4;
  int panel = 0;
  for (; block.rows == 1 && panel + kTogether <= block.panel_count; panel += kTogether) {
    packed_row<kUnpack, kTogether>(block, panel);
  }
  DenseBlock wide = block;
  wide.panels = reinterpret_cast<const std::byte*>(block.scratch);
  wide.panel_count = 1;
  for (; panel < block.panel_count; ++panel) {
    for_weights<kUnpack, 1>(block, panel, [to = block.scratch](int input, int v, Vec weights) {
      store(to + (input * kPanel + v * kLanes), weights);
    });
    wide.out = block.out.from(0, std::ptrdiff_t{panel} * kPanel);
    dense_as<float>(wide);
  }
}

/// For Int8, or with a book, NF4 and SF4.
template <bool kBook>
void sparse_packed(const SparseBlock& block) {
  constexpr int kVectors = kSparsePanel / kLanes;
  constexpr int kPerStrip = kStrip / kLanes;
  constexpr std::ptrdiff_t kCodeBytes = kBook ? kSparsePanel / 2 : kSparsePanel;
  constexpr std::ptrdiff_t kRowBytes = kCodeBytes + kSparsePanel / kStrip * sizeof(Half);
  static_assert(kLanes == 8, "a word of 4-bit codes makes one vector");
  static constexpr std::array<std::uint32_t, kLanes> kShifts{0, 4, 8, 12, 16, 20, 24, 28};
  const CodeBook book = kBook ? *packing_of(block.encoding).book : CodeBook{};

  Vec sums[kVectors] = {};
  for (const Active* input = block.active; input != block.active + block.count; ++input) {
    const std::byte* ahead = block.panel + input[kActiveLookAhead].index * kRowBytes;
    prefetch(ahead);
    prefetch(ahead + kRowBytes - 1);
    const std::byte* row = block.panel + input->index * kRowBytes;
    const auto* scales = reinterpret_cast<const Half*>(row + kCodeBytes);
#pragma GCC unroll 8
    for (std::ptrdiff_t v = 0; v < kVectors; ++v) {
      Vec level;
      if constexpr (kBook) {
        std::uint32_t word = 0;
        std::memcpy(&word, row + v * sizeof word, sizeof word);
        level = look_up(book,
                        shift_right(splat_code(word), load_codes(kShifts.data())) & splat_code(15));
      } else {
        level = load(reinterpret_cast<const std::int8_t*>(row) + v * kLanes);
      }
      sums[v] = multiply_add(splat(input->value) * splat(scales[v / kPerStrip]), level, sums[v]);
    }
  }
#pragma GCC unroll 8
  for (std::ptrdiff_t v = 0; v < kVectors; ++v)
    finish_output(block.out + v * kLanes, sums[v], block.activation, block.accumulate);
}

inline void dense(const DenseBlock& block) {
  switch (block.encoding) {
    case Encoding::F32: return dense_as<float>(block);
    case Encoding::F16: return dense_as<Half>(block);
    case Encoding::Int8:
    case Encoding::Q4_0: return dense_packed<Unpack::Integers>(block);
    case Encoding::NF4:
    case Encoding::SF4: return dense_packed<Unpack::Book>(block);
    default: return dense_packed<Unpack::Any>(block);
  }
}

inline void sparse(const SparseBlock& block) {
  switch (block.encoding) {
    case Encoding::F32: return sparse_as<float>(block);
    case Encoding::F16: return sparse_as<Half>(block);
    case Encoding::Int8: return sparse_packed<false>(block);
    default: return sparse_packed<true>(block);
  }
}
