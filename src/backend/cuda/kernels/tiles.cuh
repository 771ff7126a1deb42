#pragma once

#include "backend/cuda/kernels/mma.cuh"

// Turns a step of a tile or panel in shared memory into four fp16 fragments. A fragment's rows g
// and g + 8 are the tile's outputs 2g and 2g + 1.

namespace godwit::cuda {

constexpr int kStepBlocks = kStepInputs / kBlockSide;
constexpr int kStepWords = 2 * kStepBlocks;

template <class T>
__device__ inline T item(const std::byte* section, int index) {
  return reinterpret_cast<const T*>(section)[index];
}

/// As __byte_perm(), but a selector with its top bit set replicates the byte's sign.
__device__ inline unsigned permute(unsigned low, unsigned high, unsigned selectors) {
  unsigned result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selectors));
  return result;
}

constexpr unsigned kTopBits = 0x88888888;

/// The levels of the four codes in the low 16 bits, a byte each. A magnitude's sign bit is zero, so
/// each half of the code book yields 0 for the other half's codes. `flipped` is codes ^ kTopBits.
__device__ inline unsigned look_up(const Magnitudes& book, unsigned codes, unsigned flipped) {
  return kByteBias * 0x01010101U + permute(book.words[2], book.words[3], flipped) -
         permute(book.words[0], book.words[1], codes);
}

__device__ inline unsigned look_up(const Magnitudes& book, unsigned codes) {
  return look_up(book, codes, codes ^ kTopBits);
}

/// Four codes, a byte each. part(plane) gives a word with that plane's bits lowest in each byte.
template <int kBits, class Part>
__device__ unsigned merge_planes(const Part& part) {
  unsigned codes = 0;
#pragma unroll
  for (int plane = 8; plane > 0; plane /= 2) {
    if ((kBits & plane) != 0)
      codes |= (part(plane) & ((1U << plane) - 1) * 0x01010101U) << bits_before(kBits, plane);
  }
  return codes;
}

/// A TileFormat whose layout is constant, so that a loop has no branches for it.
template <int kIndex>
struct TunedFormat {
  static constexpr int bits = tuned_format(kIndex).bits, group = tuned_format(kIndex).group;
  static constexpr bool offsets = tuned_format(kIndex).offsets, book = tuned_format(kIndex).book;
  static constexpr bool panels = tuned_format(kIndex).panels;
  static constexpr bool scales_by_input = tuned_format(kIndex).scales_by_input;

  __device__ static constexpr int term_bytes() { return tuned_format(kIndex).term_bytes(); }
  __device__ static constexpr int code_bytes() { return tuned_format(kIndex).code_bytes(); }
  __device__ static constexpr int tile_bytes() { return tuned_format(kIndex).tile_bytes(); }

  unsigned zero;
  Magnitudes levels;
};

/// Marks a lambda that must be inlined whatever its size, since it works on registers.
#define GODWIT_INLINE __attribute__((always_inline))

/// Calls visit() with the TunedFormat, if that is from kFirst to before kEnd, or else with
/// `format`.
template <int kFirst = 0, int kEnd = kTunedFormats, class Visit>
__device__ __forceinline__ void with_format(const TileFormat& format, const Visit& visit) {
  if constexpr (kFirst == kEnd) {
    visit(TileFormat(format));
  } else if (format.tuned == kFirst) {
    visit(TunedFormat<kFirst>{format.zero, format.levels});
  } else {
    with_format<kFirst + 1, kEnd>(format, visit);
  }
}

/// Calls visit.operator()<format.bits>(), for a quantised format.
template <int kIndex, class Visit>
__device__ void with_bits(const TunedFormat<kIndex>& /*format*/, const Visit& visit) {
  if constexpr (kIndex > 0) visit.template operator()<TunedFormat<kIndex>::bits>();
}

template <class Visit>
__device__ void with_bits(const TileFormat& format, const Visit& visit) {
  if (format.bits == 4) return visit.template operator()<4>();
  if (format.bits == 8) return visit.template operator()<8>();
  if (format.bits == 6) return visit.template operator()<6>();
  if (format.bits == 5) return visit.template operator()<5>();
  format.bits == 3 ? visit.template operator()<3>() : visit.template operator()<2>();
}

/// A warp takes a tile's bytes in pieces of 16. This calls visit(offset) for each of a lane's, with
/// the offset from its first.
template <class Visit>
__device__ void for_each_piece(int bytes, int lane, const Visit& visit) {
  __builtin_assume(lane >= 0 && lane < kWarp);
#pragma unroll
  for (int offset = 0; offset < kMostTileBytes; offset += kWarp * 16) {
    if (offset + lane * 16 < bytes) visit(offset);
  }
}

/// Subtracts a zero point from bytes. A byte becomes fp16 by being placed in the mantissa of 1024.
class Levels {
 public:
  __device__ explicit Levels(unsigned zero)
      : bias_(bit_cast<__half2>((0x6400 + zero) * 0x00010001U)) {}

  [[nodiscard]] __device__ __half2 of(unsigned bytes, int first, int second) const {
    const unsigned biased = __byte_perm(bytes, 0x64646464, 0x4040 + first + second * 0x100);
    return __hsub2_rn(bit_cast<__half2>(biased), bias_);
  }

 private:
  __half2 bias_;
};

/// A lane's codes in one step, a byte each. In a tile, each fragment has a word for the upper
/// output and one for the lower, as the integer MMA takes them. In a panel it has one for its left
/// half and one for its right, with the two outputs of each input side by side.
struct StepCodes {
  unsigned words[kStepWords];

  /// One output's levels at the inputs 8n + 2c and 8n + 2c + 1.
  [[nodiscard]] __device__ __half2 pair(const auto& format, int n, int lower) const {
    const Levels levels(format.zero);
    return format.panels ? levels.of(words[n], lower, lower + 2)
                         : levels.of(words[n / 2 * 2 + lower], n % 2 * 2, n % 2 * 2 + 1);
  }

  __device__ static StepCodes of_tile(const auto& format, const std::byte* tile, int step,
                                      int lane = lane_index()) {
    const std::byte* planes = tile + step * kTileOutputs * format.code_bytes() / kTileSteps;
    StepCodes codes{};
    with_bits(format, [&]<int kBits> {
      // Each 4 bits of a code, and then each further 2 or 1, take one load.
      unsigned packed[kBits];
      const auto fetch = [&]<class T>(T /*type*/, int first) {
        const T loaded = item<T>(planes + first * kWarp * sizeof(unsigned), lane);
        memcpy(packed + first, &loaded, sizeof loaded);
      };
      for (int first = 0; first + 4 <= kBits; first += 4) fetch(uint4{}, first);
      if constexpr ((kBits & 2) != 0) fetch(uint2{}, bits_before(kBits, 2));
      if constexpr ((kBits & 1) != 0) fetch(0U, bits_before(kBits, 1));
#pragma unroll
      for (int n = 0; n < kStepWords; ++n) {
        codes.words[n] = merge_planes<kBits>([&](int plane) {
          return packed[bits_before(kBits, plane) + n * plane / 8] >> n * plane % 8;
        });
      }
      if constexpr (kBits == 4) {
        if (format.book) codes.look_up_all(format.levels, packed);
      }
    });
    return codes;
  }

  /// A piece of a line has a byte for each of a tile's outputs, which narrow planes share among
  /// several tiles. With a code book, each byte has two outputs of one tile instead.
  __device__ static StepCodes of_panel(const auto& format, const std::byte* panel, int tile,
                                       int step) {
    StepCodes codes{};
    with_bits(format, [&]<int kBits> {
      unsigned packed[4][kStepWords];  // For each plane, by its logarithm.
      const auto of_plane = [&](int plane) { return packed[plane == 8 ? 3 : plane / 2]; };
#pragma unroll
      for (int plane = 8; plane > 0; plane /= 2) {
        if ((kBits & plane) == 0) continue;
        const std::byte* own =
            panel + step * kStepInputs * kBits * 16 +
            piece_offset(kBits, lane_index(), bits_before(kBits, plane) + tile * plane / 8U);
        for (int half = 0; half < 2; ++half) {
          const uint4 loaded = load_transposed(own + half * kWarp * kBits * 16);
          memcpy(of_plane(plane) + half * 4, &loaded, sizeof loaded);
        }
      }
#pragma unroll
      for (int n = 0; n < kStepWords; ++n) {
        codes.words[n] =
            merge_planes<kBits>([&](int plane) { return of_plane(plane)[n] >> tile * plane % 8U; });
      }
      if constexpr (kBits == 4) {
        if (format.book) {
          unsigned own[kStepBlocks];
          for (int n = 0; n < kStepBlocks; ++n)
            own[n] =
                permute(of_plane(4)[2 * n], of_plane(4)[2 * n + 1], 0x6420 + tile % 2U * 0x1111);
          codes.look_up_all(format.levels, own);
        }
      }
    });
    return codes;
  }

 private:
  __device__ void look_up_all(const Magnitudes& book, const unsigned* packed) {
#pragma unroll
    for (int n = 0; n < kStepBlocks; ++n) {
      // This is word >> 16 on the multiplier, which is idle while the shifter is saturated.
      const auto upper = [](unsigned word) { return __dp2a_lo(word, 0x0100U, 0U); };
      const unsigned flipped = packed[n] ^ kTopBits;
      words[2 * n] = look_up(book, packed[n], flipped);
      words[2 * n + 1] = look_up(book, upper(packed[n]), upper(flipped));
    }
  }
};

/// The scales, or the offsets, of a tile or panel of kOutputs outputs: rows of halves, and then any
/// rows of factors. Each row has an item for every output.
template <int kOutputs>
class Terms {
 public:
  __device__ Terms(const auto& format, const std::byte* tile, bool offsets)
      : start_(tile + kOutputs * (format.code_bytes() + (offsets ? format.term_bytes() : 0))) {}

  /// With factors there is only strip 0.
  [[nodiscard]] __device__ const std::byte* halves(int strip, int place) const {
    return start_ + (strip * kOutputs + place) * sizeof(__half);
  }
  [[nodiscard]] __device__ const std::byte* factors(int group, int place) const {
    return start_ + (sizeof(__half) + group) * kOutputs + place;
  }
  /// For TileFormat::scales_by_input.
  [[nodiscard]] __device__ const std::byte* by_input(int output, int input) const {
    return halves(output / kStrip, input);
  }

  [[nodiscard]] __device__ __half2 half_pair(int strip, int place) const {
    return item<__half2>(halves(strip, place), 0);
  }
  [[nodiscard]] __device__ __half2 factor_pair(int group, int place) const {
    return Levels(kByteBias).of(item<std::uint16_t>(factors(group, place), 0), 0, 1);
  }

  /// Those of two outputs for the tile's nth group, or without factors for its nth strip.
  [[nodiscard]] __device__ __half2 of_group(int group, int n, int place) const {
    return group == 0 ? half_pair(n, place)
                      : __hmul2_rn(half_pair(0, place), factor_pair(n, place));
  }

  /// The same for each fragment of a step.
  __device__ void read(int group, int step, int place, __half2* terms) const {
    for (int n = 0; n < kStepBlocks; ++n)
      terms[n] =
          of_group(group, group == kBlockSide ? kStepBlocks * step + n : 2 * step + n / 2, place);
  }

 private:
  const std::byte* start_;
};

/// Broadcasts one half of a pair.
__device__ inline __half2 both(__half2 pair, int half) {
  return half == 0 ? __low2half2(pair) : __high2half2(pair);
}

struct StepWeights {
  HalfBlock blocks[kStepBlocks];

  /// An fp16 matrix's fragments have their outputs in the usual order.
  __device__ static StepWeights of_halves(const std::byte* step, int lane = lane_index()) {
    StepWeights weights;
    auto& halves = *reinterpret_cast<HalfTile*>(const_cast<std::byte*>(step));
    for (int n = 0; n < kStepBlocks; ++n) weights.blocks[n] = halves.block(n, lane);
    return weights;
  }
};

/// Which of a tile's outputs a lane's upper or lower row stands for.
__device__ inline int own_output(const auto& format, int lower, int lane = lane_index()) {
  const int line = lane / 4;
  return format.bits == 0 ? line + 8 * lower : 2 * line + lower;
}

/// All that a lane needs of a step, in registers.
class QuantisedStep {
 public:
  __device__ static QuantisedStep of_tile(const auto& format, const std::byte* tile, int step) {
    QuantisedStep own(StepCodes::of_tile(format, tile, step));
    own.read_terms<kTileOutputs>(format, tile, step, own_output(format, 0));
    return own;
  }

  __device__ static QuantisedStep of_panel(const auto& format, const std::byte* panel, int tile,
                                           int step) {
    QuantisedStep own(StepCodes::of_panel(format, panel, tile, step));
    if (!format.scales_by_input) {
      const int place = scale_place(tile * kTileOutputs + lane_index() / 4 * 2);
      own.read_terms<kPanelOutputs>(format, panel, step, place);
      return own;
    }
    const Terms<kPanelOutputs> scales(format, panel, false);
    for (int half = 0; half < 2; ++half) {
      const int input = step * kStepInputs + half * kStrip + lane_index() / 8 * 8;
      const HalfBlock loaded =
          load_block(reinterpret_cast<const __half*>(scales.by_input(tile * kTileOutputs, input)));
      memcpy(static_cast<void*>(own.terms_ + half * 4), &loaded, sizeof loaded);
    }
    return own;
  }

  [[nodiscard]] __device__ StepWeights weights(const auto& format) const {
    unsigned pairs[kStepWords][2];
    const auto fill = [&](const auto& weigh) {
#pragma unroll
      for (int n = 0; n < 2 * kStepWords; ++n) {
        const __half2 own = codes_.pair(format, n / 2, n % 2);
        pairs[n / 2][n % 2] = bit_cast<unsigned>(weigh(own, n / 2, n % 2));
      }
    };
    if (format.scales_by_input) {
      fill([&](__half2 own, int word, int /*lower*/) { return __hmul2_rn(own, terms_[word]); });
    } else {
      fill([&](__half2 own, int word, int lower) {
        return __hfma2(own, both(terms_[word / 2], lower),
                       both(terms_[kStepBlocks + word / 2], lower));
      });
    }
    return bit_cast<StepWeights>(pairs);
  }

 private:
  __device__ explicit QuantisedStep(const StepCodes& codes) : codes_(codes) {}

  template <int kOutputs>
  __device__ void read_terms(const auto& format, const std::byte* tile, int step, int place) {
    Terms<kOutputs>(format, tile, false).read(format.group, step, place, terms_);
    if (format.offsets)
      Terms<kOutputs>(format, tile, true).read(format.group, step, place, terms_ + kStepBlocks);
  }

  StepCodes codes_;
  /// Each fragment's scales and then its offsets, or else the scales of each word's two inputs.
  __half2 terms_[kStepWords] = {};
};

/// A step of one tile, of the kPanelTiles tiles or the panel at `start`.
__device__ inline StepWeights read_quantised_step(const auto& format, const std::byte* start,
                                                  int tile, int step) {
  const QuantisedStep own =
      format.panels ? QuantisedStep::of_panel(format, start, tile, step)
                    : QuantisedStep::of_tile(format, start + tile * format.tile_bytes(), step);
  return own.weights(format);
}

__host__ __device__ inline int tiles_along(const Matrix& matrix) {
  return (matrix.rows.stride + kTileInputs - 1) / kTileInputs;
}

__device__ inline unsigned dense_tile_index(unsigned output_tile, int input_tile, int input_tiles) {
  return (output_tile / kPanelTiles * input_tiles + input_tile) * kPanelTiles +
         output_tile % kPanelTiles;
}

/// Where a tile starts, or a panel with the index of its first tile.
__device__ inline const std::byte* tile_at(const Matrix& matrix, int output_tile, int input_tile) {
  const int index = matrix.format.panels
                        ? input_tile * matrix.output_tiles + output_tile
                        : dense_tile_index(output_tile, input_tile, tiles_along(matrix));
  return static_cast<const std::byte*>(matrix.rows.data) +
         std::int64_t{index} * matrix.format.tile_bytes();
}

}  // namespace godwit::cuda
