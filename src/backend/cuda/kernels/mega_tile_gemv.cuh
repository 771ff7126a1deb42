#pragma once

#include "backend/cuda/kernels/mega_gemv.cuh"
#include "backend/cuda/kernels/megakernel.hpp"
#include "backend/cuda/kernels/tiles.cuh"

// The megakernel's GEMVs for a model with quantised matrices. The weights are the MMA's M operand.
// Each warp copies its own tiles to its own slots in shared memory, so the warps never wait for one
// another. An fp16 matrix's tile is a single step.

namespace godwit::cuda::mega {

/// As SplitVector, but the two parts take the even and the odd columns of the N operand.
template <int kSize>
struct alignas(kCacheLine) SplitColumns {
  __half parts[2][kSize + kStrip];  ///< The padding avoids bank conflicts.

  __device__ void set(unsigned first, const Quad& values) {
    Quad rest = widen(narrow(values));
    for (int i = 0; i < 4; ++i) rest[i] = values[i] - rest[i];
    store(parts[0] + first, values);
    store(parts[1] + first, rest);
  }

  /// For load_block(), which then gives the operands of 32 inputs.
  [[nodiscard]] __device__ const __half* own_piece() const {
    const unsigned lane = fresh_thread_index() % kWarp;
    return parts[lane % 2] + lane / 8 * kPiece;
  }
};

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
    const Source source = source_of(weights.format);
#pragma unroll 1
    for (int slot = 0; slot < source.depth; ++slot) request(source, slots + slot * source.bytes);
  }

  /// Calls finish(tile of outputs, output in it, sum) for each of the warp's outputs.
  template <class Finish>
  __device__ __forceinline__ void multiply(const __half* own_piece, const Finish& finish) {
    if (seat_.first_input >= weights_.tiles) return;
    with_format<0, kTunedTiles>(weights_.format, [&](const auto& format) GODWIT_INLINE {
      const Source source = source_of(format);
      std::byte* slot = slots_;
#pragma unroll 1
      for (int output = seat_.first_output; output < seat_.end_output; output += seat_.teams) {
        Quad chains[2] = {};
#pragma unroll 1
        for (int input = seat_.first_input; input < source.tiles; input += seat_.across) {
          add_tile(format, source, slot, own_piece, input, chains);
          slot += source.bytes;
          if (slot == slots_ + source.depth * source.bytes) slot = slots_;
        }
        Pair sums;
        for (int i = 0; i < 2; ++i)
          sums[i] = (chains[0][2 * i] + chains[1][2 * i]) + (chains[0][2 * i + 1] + chains[1][2 * i + 1]);
        const int lower = lane_ % 2;
        if (lane_ % 4 < 2) finish(output, own_output(format, lower, lane_), lower == 0 ? sums[0] : sums[1]);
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

  [[nodiscard]] __device__ Source source_of(const auto& format) const {
    return {weights_.data,  format.bits == 0, stream_bytes(format),
            weights_.tiles, weights_.inputs,  weights_.depth};
  }

  /// A tile moves to registers at once, which frees its slot for the next copy.
  __device__ __forceinline__ void add_tile(const auto& format, const Source& source, std::byte* slot,
                           const __half* own_piece, int input, Quad (&chains)[2]) {
    const auto add = [&](const StepWeights& step, int index) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const HalfBlock right = load_block(own_piece + index * kStepInputs + half * kStrip);
        multiply_add(chains[0], step.blocks[2 * half], uint2{right.x, right.y});
        multiply_add(chains[1], step.blocks[2 * half + 1], uint2{right.z, right.w});
      }
    };
    wait_for_copies<kMostDepth - 1>();
    __syncwarp();
    if (source.half) {
      const StepWeights step = StepWeights::of_halves(slot, lane_);
      __syncwarp();
      request(source, slot);
      return add(step, input);
    }
    const QuantisedStep first = QuantisedStep::of_tile(format, slot, 0, lane_);
    const QuantisedStep second = QuantisedStep::of_tile(format, slot, 1, lane_);
    __syncwarp();
    request(source, slot);
    add(first.weights(Levels(format.zero), false), 2 * input);
    if (input * kTileInputs + kStepInputs < source.inputs)
      add(second.weights(Levels(format.zero), false), 2 * input + 1);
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
#pragma unroll
    for (int n = 0; n < kMostDepth; ++n) {
      if (n * source.depth < kMostDepth) commit_copies();
    }
  }

  __device__ void copy_tile(const Source& source, std::byte* to) const {
    const std::uint64_t index = dense_tile_index(next_output_, next_input_, source.tiles);
    copy_by_warp(to, source.data + index * source.bytes, source.bytes, lane_,
                 [](void* piece, const void* from) { stream_async(piece, from, 16); });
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
  using Inputs = SplitColumns<kMostWidth>;

  __device__ TileGemv(const WarpPlace& place, const Weights& weights, const Range& rows)
      : weights_(weights), rows_(rows), stream_(weights, seat(), place.slots) {}

  template <class Finish>
  __device__ __forceinline__ void multiply(const Inputs& inputs, float* sums, const Finish& finish) {
    float* own_sums = sums + (warp_ & ((1 << weights_.across_shift) - 1)) * rows_.size - rows_.first;
    __syncthreads();
    stream_.multiply(inputs.own_piece(), [&](int tile, int output, float sum) {
      own_sums[tile * kTileOutputs + output] = sum;
    });
    __syncthreads();
    const int parts = min(1 << weights_.across_shift, weights_.tiles);
#pragma unroll 1
    for (int row = threadIdx.x; row < rows_.size; row += kThreads) {
      float sum = 0;
#pragma unroll 4
      for (int part = 0; part < parts; ++part) sum += sums[part * rows_.size + row];
      finish(row, sum);
    }
  }

 private:
  [[nodiscard]] __device__ TileSeat seat() const {
    const int shift = weights_.across_shift;
    const int first = rows_.first / kTileOutputs;
    return {first + (warp_ >> shift), first + rows_.size / kTileOutputs, kWarps >> shift,
            warp_ & ((1 << shift) - 1), 1 << shift};
  }

  int warp_ = static_cast<int>(fresh_thread_index() / kWarp);
  const Weights& weights_;
  Range rows_;
  TileStream stream_;
};

}  // namespace godwit::cuda::mega
