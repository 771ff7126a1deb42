#pragma once

#include "backend/cuda/kernels/tiles.cuh"

// One mostly-zero row times a matrix of panels. Only the lines of the non-zero inputs are read.

namespace godwit::cuda {

/// A warp's sums for two panels' outputs. A lane has two quads of outputs that are 16 apart.
class PanelGather {
 public:
  static constexpr int kOutputs = 2 * kPanelOutputs;

  /// Outputs past the matrix's repeat its last panel.
  __device__ PanelGather(const Matrix& matrix, int first_output)
      : format_(matrix.format),
        first_(tile_at(matrix,
                       min((first_output + own_quad(0)) / kPanelOutputs * kPanelTiles,
                           matrix.output_tiles - kPanelTiles),
                       0)),
        pitch_(matrix.output_tiles * matrix.format.tile_bytes()) {}

  /// Where one of a lane's quads starts, among the warp's outputs.
  __device__ int own_quad(int n) const {
    return lane_ / 4 * kStrip + n * kTileOutputs + lane_ % 4 * 4;
  }

  /// Starts to fetch the scales of these inputs into L2.
  __device__ void prefetch_scales(int first, int count) const {
    const int codes = kPanelOutputs * format_.code_bytes();
    const int bytes = kPanelTiles * format_.tile_bytes();
#pragma unroll 1
    for (int input = first & -kTileInputs; input < first + count; input += kTileInputs) {
      for (int byte = codes + lane_ % 16 * kCacheLine; byte < bytes; byte += 16 * kCacheLine)
        prefetch_line(panel_of(input) + byte);
    }
  }

  /// Adds the products of `count` inputs from `first` on, whose values are in shared memory.
  __device__ void add(const float* values, int first, int count) {
    // All lines start for L2 at once, and are then read a few at a time.
#pragma unroll 1
    for (int n = lane_ % 16; n < count; n += 16) {
      if (values[n] == 0) continue;
      const std::byte* line = panel_of(first + n) + (first + n) % kTileInputs * 16 * format_.bits;
      prefetch_line(line);
      if (format_.bits % 4 != 0) prefetch_line(line + 16 * format_.bits - 1);
    }
    const int group = format_.group == 0 ? kStrip : format_.group;
#pragma unroll 1
    for (int start = first & -group; start < first + count; start += group) {
      const int own = start + lane_ - first;
      const float value = lane_ < group && own >= 0 && own < count ? values[own] : 0;
      for (unsigned left = __ballot_sync(kAllLanes, value != 0); left != 0;)
        add_batch(start, value, left);
    }
  }

  Quad sums[2] = {};

 private:
  static constexpr int kBatch = 4;

  /// Those of the lane's outputs or, by input, a word for each line.
  struct TermWords {
    alignas(16) unsigned halves[4];
    uint2 factors;

    [[nodiscard]] __device__ Halves<8> rounded(const TileFormat& format) const {
      auto terms = bit_cast<Halves<8>>(halves);
      if (format.group == 0) return terms;
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const __half2 factor =
            Levels(kByteBias).of(n < 2 ? factors.x : factors.y, n % 2 * 2, n % 2 * 2 + 1);
        terms.pairs[n] = __hmul2_rn(terms.pairs[n], factor);
      }
      return terms;
    }
  };

  /// The first of the lane's two tiles in its panel.
  __device__ unsigned own_tile() const { return lane_ % 16 / 4 * 2; }

  [[nodiscard]] __device__ const std::byte* panel_of(unsigned input) const {
    return first_ + std::uint64_t{input / kTileInputs} * pitch_;
  }

  /// Takes up to kBatch inputs of one group. `left` has a bit for each that is still to be taken,
  /// and that lane has its value.
  __device__ void add_batch(unsigned first, float value, unsigned& left) {
    const std::byte* panel = panel_of(first);
    const unsigned start = first % kTileInputs;
    TermWords scales{}, offsets{};
    const auto read = [&](bool is_offset, TermWords& words) {
      const Terms<kPanelOutputs> terms(format_, panel, is_offset);
      const int place = lane_ % 16 * 8;
      const uint4 halves = __ldg(reinterpret_cast<const uint4*>(
          terms.halves(format_.group == 0 ? start / kStrip : 0, place)));
      memcpy(words.halves, &halves, sizeof halves);
      if (format_.group == 0) return;
      words.factors = __ldg(reinterpret_cast<const uint2*>(
          terms.factors(format_.group == kStrip ? start / kStrip : start / 16, place)));
    };
    if (!format_.scales_by_input) read(false, scales);
    if (format_.offsets) read(true, offsets);

    // Eight bits take a piece for each tile. Fewer take one for each plane.
    const int wide = format_.bits >= 4 ? format_.bits & 12 : 2;
    const int narrow = format_.bits - wide;
    const int pieces[] = {static_cast<int>(own_tile() * wide / 8),
                          static_cast<int>(wide == 8 ? own_tile() + 1 : wide + own_tile() * narrow / 8)};
    uint2 lines[kBatch] = {};
    float values[kBatch] = {};
    const int count = __popc(left);
#pragma unroll
    for (int n = 0; n < kBatch && n < count; ++n) {
      const int index = __ffs(static_cast<int>(left)) - 1;
      left &= left - 1;
      values[n] = __shfl_sync(kAllLanes, value, index);
      const unsigned input = start + index;
      const auto word = [&](int piece) {
        const std::byte* own = panel + piece_offset(format_.bits, input, piece);
        return __ldg(reinterpret_cast<const unsigned*>(own) + lane_ % 4);
      };
      lines[n].x = word(pieces[0]);
      if (format_.bits != wide || wide == 8) lines[n].y = word(pieces[1]);
      if (!format_.scales_by_input) continue;
      scales.halves[n] = __ldg(reinterpret_cast<const std::uint16_t*>(
          Terms<kPanelOutputs>(format_, panel, false).by_input(own_tile() * kTileOutputs, input)));
    }

    const Halves<8> scale = scales.rounded(format_), offset = offsets.rounded(format_);
    with_bits(format_.bits, [&]<int kBits> {
#pragma unroll
      for (int n = 0; n < kBatch && n < count; ++n) {
        const __half2 by = __low2half2(scale.pairs[n]);
        add_line(codes_of<kBits>(lines[n]), values[n],
                 format_.scales_by_input ? Halves<8>{{by, by, by, by}} : scale, offset);
      }
    });
  }

  /// A word of codes for each quad.
  template <int kBits>
  [[nodiscard]] __device__ uint2 codes_of(uint2 line) const {
    if (kBits == 8) return line;
    if (kBits == 4 && format_.book) {
      return {look_up(format_.levels, permute(line.x, 0, 0x20)),
              look_up(format_.levels, permute(line.x, 0, 0x31))};
    }
    const auto of_tile = [&](int n) {
      return merge_planes<kBits>([&](int plane) {
        return (bits_before(kBits, plane) == 0 ? line.x : line.y) >> own_tile() * plane % 8 >> n * plane;
      });
    };
    return {of_tile(0), of_tile(1)};
  }

  __device__ void add_line(uint2 codes, float value, const Halves<8>& scale,
                           const Halves<8>& offset) {
    const Levels levels(format_.zero);
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const __half2 weights = __hfma2(levels.of(n < 2 ? codes.x : codes.y, n % 2 * 2, n % 2 * 2 + 1),
                                      scale.pairs[n], offset.pairs[n]);
      float* own = sums[n / 2].lane + n % 2 * 2;
      own[0] = fmaf(__low2float(weights), value, own[0]);
      own[1] = fmaf(__high2float(weights), value, own[1]);
    }
  }

  int lane_ = static_cast<int>(fresh_thread_index() % kWarp);
  TileFormat format_;
  const std::byte* first_;
  unsigned pitch_;
};

}  // namespace godwit::cuda
