#pragma once

#include "backend/cuda/kernels/tiles.cuh"

// One mostly-zero row times a matrix of panels. Only the lines of the non-zero inputs are read.

namespace godwit::cuda {

/// A warp's sums for two panels' outputs. A lane has two quads of outputs that are 16 apart.
class PanelGather {
 public:
  static constexpr int kOutputs = 2 * kPanelOutputs;

  struct alignas(8) Entry {
    unsigned line;
    __half2 value;  ///< Twice.
  };
  /// A warp's scratch in shared memory.
  using List = Entry[kTileInputs];

  /// Outputs past the matrix's repeat its last panel.
  __device__ PanelGather(const Matrix& matrix, int first_output)
      : matrix_(matrix),
        first_tile_(min((first_output + own_quad(0)) / kPanelOutputs * kPanelTiles,
                        matrix.output_tiles - kPanelTiles)) {}

  /// Where one of a lane's quads starts, among the warp's outputs.
  [[nodiscard]] __device__ int own_quad(int n) const {
    return lane_ / 4 * kStrip + n * kTileOutputs + lane_ % 4 * 4;
  }

  /// Starts to fetch the scales of these inputs into L2.
  __device__ void prefetch_scales(int first, int count) const {
    const int codes = kPanelOutputs * matrix_.format.code_bytes();
    const int bytes = kPanelTiles * matrix_.format.tile_bytes();
#pragma unroll 1
    for (int input = first & -kTileInputs; input < first + count; input += kTileInputs) {
      // No format has more than 20 lines of them.
      const std::byte* panel = tile_at(matrix_, first_tile_, input / kTileInputs);
      for (int n = 0; n < 2; ++n) {
        if (const int byte = codes + (n * 16 + lane_ % 16) * kCacheLine; byte < bytes)
          prefetch_line(panel + byte);
      }
    }
  }

  /// Adds the products of `count` inputs from `first` on. value_of(n) gives the nth of them.
  template <class ValueOf>
  __device__ __forceinline__ void add(int first, int count, List& list, const ValueOf& value_of) {
#pragma unroll 1
    for (int start = first & -kTileInputs; start < first + count; start += kTileInputs) {
      float values[kTileInputs / kWarp];
#pragma unroll
      for (int n = 0; n < kTileInputs / kWarp; ++n) {
        const int own = start + n * kWarp + lane_ - first;
        values[n] = own >= 0 && own < count ? value_of(own) : 0;
      }
      int length = 0;
      __syncwarp();
#pragma unroll
      for (int n = 0; n < kTileInputs / kWarp; ++n) {
        const unsigned active = __ballot_sync(kAllLanes, values[n] != 0);
        if (values[n] != 0)
          list[length + __popc(active & ((1U << lane_) - 1))] = {
              static_cast<unsigned>(n * kWarp + lane_), __float2half2_rn(values[n])};
        length += __popc(active);
      }
      __syncwarp();
      const std::byte* panel = tile_at(matrix_, first_tile_, start / kTileInputs);
      with_format<kTunedTiles>(matrix_.format, [&](const auto& format) GODWIT_INLINE {
        add_lines(format, panel, list, length);
      });
    }
  }

  Quad sums[2] = {};

 private:
  /// The scales or the offsets of the lane's outputs, as stored.
  struct TermWords {
    uint4 halves;
    uint2 factors;
  };

  struct Line {
    uint2 codes;
    TermWords scales, offsets;
  };

  /// The first of the lane's two tiles in its panel.
  [[nodiscard]] __device__ unsigned own_tile() const { return lane_ % 16 / 4 * 2; }

  /// Unless the format is constant, a line takes all of its registers.
  template <class Format>
  __device__ static constexpr int lines_in_flight() {
    if constexpr (std::is_same_v<Format, TileFormat>) {
      return 2;
    } else {
      return Format::scales_by_input ? 16 : 8;
    }
  }

  template <class Format>
  __device__ __forceinline__ void add_lines(const Format& format, const std::byte* panel,
                                            const Entry* list, int length) {
    constexpr int kInFlight = lines_in_flight<Format>();
#pragma unroll 1
    for (int n = kInFlight + lane_ % 16; n < length; n += 16) {
      const std::byte* line = panel + list[n].line * 16 * format.bits;
      prefetch_line(line);
      if (format.bits % 4 != 0) prefetch_line(line + 16 * format.bits - 1);
    }
    uint4 shared[2] = {};
    if (format.group > 0) shared[0] = halves_of(format, panel, false, 0);
    if (format.group > 0 && format.offsets) shared[1] = halves_of(format, panel, true, 0);
#pragma unroll 1
    for (; length > 0; list += kInFlight, length -= kInFlight) {
      add_some<0, kInFlight>(format, panel, list, length, shared);
    }
  }

  /// Loads up to kCount lines, from kFirst on, before it adds any. They are taken in pairs, and the
  /// last may be read twice.
  template <int kFirst, int kCount>
  __device__ __forceinline__ void add_some(const auto& format, const std::byte* panel,
                                           const Entry* list, int length,
                                           const uint4 (&shared)[2]) {
    const Line first = load_line(format, panel, list[kFirst].line, shared);
    const Line second = load_line(format, panel, list[min(kFirst + 1, length - 1)].line, shared);
    if constexpr (kFirst + 2 < kCount) {
      if (kFirst + 2 < length) add_some<kFirst + 2, kCount>(format, panel, list, length, shared);
    }
    add_line(format, first, list[kFirst].value);
    add_line(format, second, kFirst + 1 < length ? list[kFirst + 1].value : __half2{});
  }

  [[nodiscard]] __device__ uint4 halves_of(const auto& format, const std::byte* panel, bool offsets,
                                           int strip) const {
    return __ldg(reinterpret_cast<const uint4*>(
        Terms<kPanelOutputs>(format, panel, offsets).halves(strip, lane_ % 16 * 8)));
  }

  [[nodiscard]] __device__ Line load_line(const auto& format, const std::byte* panel,
                                          unsigned input, const uint4 (&shared)[2]) const {
    const auto word = [&](int piece) {
      const unsigned offset = piece_offset(format.bits, input, piece) + lane_ % 4 * 4;
      return __ldg(reinterpret_cast<const unsigned*>(panel + offset));
    };
    const auto terms = [&](bool offsets) -> TermWords {
      if (format.group == 0) return {halves_of(format, panel, offsets, input / kStrip)};
      const int group = format.group == kStrip ? input / kStrip : input / 16;
      return {shared[offsets],
              __ldg(reinterpret_cast<const uint2*>(
                  Terms<kPanelOutputs>(format, panel, offsets).factors(group, lane_ % 16 * 8)))};
    };
    // Eight bits take a piece for each tile. Fewer take one for each plane.
    const int wide = format.bits >= 4 ? format.bits & 12 : 2;
    const int narrow = format.bits - wide;
    Line line{{word(own_tile() * wide / 8)}};
    if (wide == 8) line.codes.y = word(own_tile() + 1);
    if (narrow > 0) line.codes.y = word(wide + own_tile() * narrow / 8);
    if (format.scales_by_input) {
      line.scales.halves.x = __ldg(
          reinterpret_cast<const std::uint16_t*>(
              Terms<kPanelOutputs>(format, panel, false).by_input(own_tile() * kTileOutputs, 0)) +
          input);
    } else {
      line.scales = terms(false);
    }
    if (format.offsets) line.offsets = terms(true);
    return line;
  }

  __device__ void add_line(const auto& format, const Line& line, __half2 value) {
    unsigned codes[2] = {};
    with_bits(format, [&]<int kBits> {
      for (int n = 0; n < 2; ++n) {
        codes[n] = merge_planes<kBits>([&](int plane) {
          if (plane == 8) return n == 0 ? line.codes.x : line.codes.y;
          const unsigned word = bits_before(kBits, plane) == 0 ? line.codes.x : line.codes.y;
          return word >> own_tile() * plane % 8 >> n * plane;
        });
        if (kBits == 4 && format.book)
          codes[n] = look_up(format.levels, permute(line.codes.x, 0, 0x20 + n * 0x11));
      }
    });
    unsigned weights[4];
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const auto term = [&](const TermWords& words) {
        const auto halves = bit_cast<Halves<8>>(words.halves);
        if (format.scales_by_input) return __low2half2(halves.pairs[0]);
        if (format.group == 0) return halves.pairs[n];
        const unsigned factors = n < 2 ? words.factors.x : words.factors.y;
        return __hmul2_rn(halves.pairs[n], Levels(kByteBias).of(factors, n % 2 * 2, n % 2 * 2 + 1));
      };
      weights[n] = bit_cast<unsigned>(
          __hfma2(Levels(format.zero).of(codes[n / 2], n % 2 * 2, n % 2 * 2 + 1), term(line.scales),
                  format.offsets ? term(line.offsets) : __half2{}));
    }
    // With a diagonal matrix, an MMA widens four weights in each lane, scales them and adds them.
    const unsigned diagonal = bit_cast<unsigned>(value) & diagonal_mask_;
    for (int n = 0; n < 2; ++n)
      multiply_add_shallow(sums[n], {weights[2 * n], weights[2 * n + 1]}, diagonal);
  }

  int lane_ = static_cast<int>(fresh_thread_index() % kWarp);
  unsigned diagonal_mask_ = lane_ / 8 == lane_ % 4 ? 0xFFFFU << lane_ / 4 % 2 * 16 : 0;
  const Matrix& matrix_;
  int first_tile_;
};

}  // namespace godwit::cuda
