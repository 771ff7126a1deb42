#pragma once

#include "backend/cuda/kernels/mega_gemv.cuh"
#include "backend/cuda/kernels/mega_tile_inputs.cuh"
#include "backend/cuda/kernels/megakernel.hpp"

// The megakernel's GEMVs for a model with quantised matrices. The weights are the MMA's M operand.
// Each warp copies its own tiles to its own slots in shared memory, so the warps never wait for one
// another. An fp16 matrix's tile is a single step.
//
// Scaling each weight would take longer than reading it. So an integer MMA takes the bare codes,
// and each pair of its columns has the inputs of one group and zeros for the others. Lane 4g + c
// then scales the sums of group c.

namespace godwit::cuda::mega {

/// Zeros, which a kernel must set before its first TileStream.
__shared__ uint4 blank_piece;

/// A warp's tiles: every `teams`-th tile of outputs, and of each every `across`-th along K.
struct TileSeat {
  int first_output, end_output, teams;
  int first_input, across;
};

/// A warp's share of a GEMV. Making one starts the first copies.
class TileStream {
 public:
  __device__ TileStream(const Weights& weights, const TileSeat& seat, std::byte* slots)
      : weights_(weights),
        seat_(seat),
        slots_(slots),
        next_output_(seat.first_input < weights.tiles ? seat.first_output : seat.end_output),
        next_input_(seat.first_input) {
    const Source source = source_of(weights.format, weights.bytes);
#pragma unroll 1
    for (int slot = 0; slot < source.depth; ++slot) request(source, slots + slot * source.bytes);
  }

  /// Calls finish(tile of outputs, output in it, sum) for each of the warp's outputs.
  template <class Finish>
  __device__ __forceinline__ void multiply(const InputsView& inputs, const Finish& finish) {
    if (seat_.first_input >= weights_.tiles) return;
    with_format<0, kTunedTiles>(weights_.format, [&](const auto& format) GODWIT_INLINE {
      const Source source = source_of(format, stream_bytes(format));
      std::byte* slot = slots_;
#pragma unroll 1
      for (int output = seat_.first_output; output < seat_.end_output; output += seat_.teams) {
        Pair sums{};
#pragma unroll 1
        for (int input = seat_.first_input; input < source.tiles; input += seat_.across) {
          wait_for_copies<kMostDepth - 1>();
          __syncwarp();
          source.half ? add_halves(source, slot, inputs.steps[input], sums)
                      : add_tile(format, source, slot, inputs, input, sums);
          slot += source.bytes;
          if (slot == slots_ + source.depth * source.bytes) slot = slots_;
        }
        for (int i = 0; i < 2 && !source.half; ++i) sums[i] = warp_sum<4>(sums[i]);
        const int lower = lane_ % 2;
        if (lane_ % 4 < 2)
          finish(output, own_output(format, lower, lane_), lower == 0 ? sums[0] : sums[1]);
      }
    });
  }

 private:
  /// What the loops need of the matrix, in registers.
  struct Source {
    const std::byte* data;
    bool half;
    int bytes, tiles, inputs, depth;
  };

  [[nodiscard]] __device__ Source source_of(const auto& format, int bytes) const {
    return {weights_.data,  format.bits == 0, bytes,
            weights_.tiles, weights_.inputs,  weights_.depth};
  }

  // In these two, a tile moves to registers at once, which frees its slot for the next copy.

  __device__ __forceinline__ void add_halves(const Source& source, std::byte* slot,
                                             const StepInputs& inputs, Pair& sums) {
    const StepWeights step = StepWeights::of_halves(slot, lane_);
    __syncwarp();
    request(source, slot);
    Quad products{};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const HalfBlock right = load_block(&inputs.pieces[4 * half + lane_ / 8][lane_ % 2]);
      multiply_add(products, step.blocks[2 * half], uint2{right.x, right.y});
      multiply_add(products, step.blocks[2 * half + 1], uint2{right.z, right.w});
    }
    for (int i = 0; i < 2; ++i) sums[i] += products[2 * i] + products[2 * i + 1];
  }

  /// Inputs past K may be anything finite, since their weights' scales are zeros.
  __device__ __forceinline__ void add_tile(const auto& format, const Source& source,
                                           std::byte* slot, const InputsView& inputs, int tile,
                                           Pair& sums) {
    // Four groups make up a step if they are short, or else the tile.
    const bool short_groups = format.group == kBlockSide;
    StepCodes codes[kTileSteps];
    __half2 scales[kTileSteps], offsets[kTileSteps] = {};
#pragma unroll
    for (int step = 0; step < kTileSteps; ++step) {
      codes[step] = StepCodes::of_tile(format, slot, step, lane_);
      const auto term = [&](bool is_offset) {
        return Terms<kTileOutputs>(format, slot, is_offset)
            .of_group(format.group, lane_ % 4 + (short_groups ? 4 * step : 0),
                      own_output(format, 0, lane_));
      };
      scales[step] = term(false);
      if (format.offsets) offsets[step] = term(true);
    }
    __syncwarp();
    request(source, slot);

    int4 products{};
#pragma unroll
    for (int step = 0; step < kTileSteps; ++step) {
      const int group = short_groups ? lane_ / 8 : 2 * step + lane_ / 16;
      const uint4 right =
          load_block(lane_ % 8 / 2 == group
                         ? &inputs.steps[kTileSteps * tile + step].pieces[lane_ / 8][lane_ % 2]
                         : &blank_piece);
      const unsigned* words = codes[step].words;
      multiply_add(products, {words[0], words[1], words[2], words[3]}, {right.x, right.y});
      multiply_add(products, {words[4], words[5], words[6], words[7]}, {right.z, right.w});
      if (step == 0 && !short_groups) continue;

      const InputTerms* terms = inputs.terms + kTileSteps * kStepBlocks * tile;
      InputTerms own{};
      if (short_groups) {
        own = terms[kStepBlocks * step + lane_ % 4];
      } else {
        const Quad both = load<4>(&terms[lane_ % 4 * 2].scale);
        own = {both[0], both[1] + both[3]};
      }
      const int coded[] = {products.x + 256 * products.y, products.z + 256 * products.w};
      const Pair scale = widen(Halves<2>{{scales[step]}}),
                 offset = widen(Halves<2>{{offsets[step]}});
      for (int i = 0; i < 2; ++i) {
        sums[i] += scale[i] * (static_cast<float>(coded[i]) * own.scale -
                               static_cast<float>(format.zero) * own.sum);
        if (format.offsets) sums[i] += offset[i] * own.sum;
      }
      products = {};
    }
  }

  __device__ void request(const Source& source, std::byte* to) {
    if (next_output_ < seat_.end_output) {
      source.half ? copy_halves(source, *reinterpret_cast<HalfTile*>(to)) : copy_tile(source, to);
      next_input_ += seat_.across;
      const bool ended = next_input_ >= source.tiles;
      next_input_ = ended ? seat_.first_input : next_input_;
      next_output_ += ended ? seat_.teams : 0;
    }
    // With fewer slots, empty groups keep the number to wait for the same.
    commit_copies();
    if (source.depth == kMostDepth) return;
    commit_copies();
    for (int n = 2; n < kMostDepth && source.depth == 1; ++n) commit_copies();
  }

  __device__ void copy_tile(const Source& source, std::byte* to) const {
    const std::uint64_t index = dense_tile_index(next_output_, next_input_, source.tiles);
    const std::byte* from = source.data + lane_ * 16 + index * source.bytes;
    // The compiler would otherwise keep a pointer for each piece.
    asm("" : "+l"(from));
    for_each_piece(source.bytes, lane_,
                   [&](int offset) { stream_async(to + lane_ * 16, from, 16, offset); });
  }

  /// K is a multiple of half a step. Inputs past it are zeros.
  __device__ void copy_halves(const Source& source, HalfTile& to) const {
    const int column = lane_ % 8 * kPiece;
    const int input = next_input_ * kStepInputs + column;
    const bool present = input < source.inputs;
    const __half* from = reinterpret_cast<const __half*>(source.data) +
                         std::int64_t{next_output_ * kTileOutputs + lane_ / 8} * source.inputs +
                         (present ? input : 0);
#pragma unroll
    for (int line = 0; line < kTileOutputs; line += 4)
      stream_async(to.at(line + lane_ / 8, column), from + line * source.inputs, present ? 16 : 0);
  }

  int lane_ = static_cast<int>(fresh_thread_index() % kWarp);
  const Weights& weights_;
  TileSeat seat_;
  std::byte* slots_;
  int next_output_, next_input_;
};

/// As Gemv. Its rows start and end at whole tiles.
class TileGemv {
 public:
  using Inputs = TileInputs<kMostWidth>;

  __device__ TileGemv(const WarpPlace& place, const Weights& weights, const Range& rows)
      : weights_(weights), rows_(rows), stream_(weights, seat_of(weights, rows), place.slots) {}

  template <class Finish>
  __device__ __forceinline__ void multiply(const Inputs& inputs, float* sums,
                                           const Finish& finish) {
    float* own_sums =
        sums + (warp_ & ((1 << weights_.across_shift) - 1)) * rows_.size - rows_.first;
    __syncthreads();
    stream_.multiply(inputs.from(0), [&](int tile, int output, float sum) {
      own_sums[tile * kTileOutputs + output] = sum;
    });
    __syncthreads();
    const int parts = min(1 << weights_.across_shift, weights_.tiles);
#pragma unroll 1
    for (int row = fresh_thread_index(); row < rows_.size; row += kThreads) {
      float sum = 0;
#pragma unroll 4
      for (int part = 0; part < parts; ++part) sum += sums[part * rows_.size + row];
      finish(row, sum);
    }
  }

 private:
  [[nodiscard]] __device__ static TileSeat seat_of(const Weights& weights, const Range& rows) {
    const int warp = static_cast<int>(fresh_thread_index() / kWarp);
    const int shift = weights.across_shift;
    const int first = rows.first / kTileOutputs;
    return {first + (warp >> shift), first + rows.size / kTileOutputs, kWarps >> shift,
            warp & ((1 << shift) - 1), 1 << shift};
  }

  int warp_ = static_cast<int>(fresh_thread_index() / kWarp);
  const Weights& weights_;
  Range rows_;
  TileStream stream_;
};

}  // namespace godwit::cuda::mega
