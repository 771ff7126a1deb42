#pragma once

#include "backend/cuda/kernels/mega_prefetch.cuh"
#include "backend/cuda/kernels/tiles.cuh"

// The megakernel's GEMVs, for any encoding. Each warp copies its own tiles to its own slots in
// shared memory, so the warps never wait for one another. An fp16 matrix's tile is a single step.

namespace godwit::cuda::mega {

constexpr int kThreads = kWarps * kWarp;
constexpr int kPiece = HalfTile::kPiece;

__device__ inline int warp_index() { return static_cast<int>(fresh_thread_index() / kWarp); }
/// The prefetching warp takes no part.
__device__ inline void sync_workers() { sync_warps<kWarps>(); }

/// A vector in shared memory, as fp16 values and fp16 remainders. The two take the even and the odd
/// columns of the MMA's N operand, so the inputs are as precise as fp32 at no cost.
template <int kSize>
struct alignas(kCacheLine) SplitVector {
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

/// A block's even share of `count` things.
struct Range {
  __device__ static Range of(int count, int block, int blocks) {
    return {count * block / blocks, count * (block + 1) / blocks - count * block / blocks};
  }

  int first, size;
};

/// A warp's tiles: every `teams`-th tile of outputs, and of each every `across`-th along K.
struct Seat {
  int first_output, end_output, teams;
  int first_input, across;
};

/// A warp's share of a GEMV.
template <bool kQuantised, bool kHint>
class TileStream {
 public:
  __device__ TileStream(const Weights& weights, const Seat& seat, std::byte* slots, int slot_bytes)
      : weights_(weights),
        seat_(seat),
        slots_(slots),
        depth_(slot_bytes >= 4 * weights.tile_bytes ? 4 : slot_bytes >= 2 * weights.tile_bytes ? 2 : 1),
        next_output_(seat.first_input < weights.tiles ? seat.first_output : seat.end_output),
        next_input_(seat.first_input) {}

  /// How many tiles it requests ahead.
  [[nodiscard]] __device__ int depth() const { return depth_; }

  /// Starts the first copies.
  __device__ void start() {
#pragma unroll 1
    for (int slot = 0; slot < depth_; ++slot) request(slot);
  }

  /// Calls finish(tile of outputs, output in it, sum) for each of the warp's outputs, and took()
  /// for each tile.
  template <class Took, class Finish>
  __device__ void multiply(const __half* own_piece, const Took& took, const Finish& finish) {
    if (seat_.first_input >= weights_.tiles) return;
    const TileFormat format = weights_.format;
    int slot = 0;
#pragma unroll 1
    for (int output = seat_.first_output; output < seat_.end_output; output += seat_.teams) {
      Quad chains[2] = {};
      const auto add = [&](const StepWeights& step, int index) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const HalfBlock right = load_block(own_piece + index * kStepInputs + half * kStrip);
          multiply_add(chains[0], step.blocks[2 * half], uint2{right.x, right.y});
          multiply_add(chains[1], step.blocks[2 * half + 1], uint2{right.z, right.w});
        }
      };
#pragma unroll 1
      for (int input = seat_.first_input; input < weights_.tiles; input += seat_.across) {
        wait_for_copies(depth_ - 1);
        __syncwarp();
        const std::byte* tile = slots_ + slot * weights_.tile_bytes;
        // A tile moves to registers at once, which frees its slot for the next copy.
        if (!kQuantised || format.bits == 0) {
          const StepWeights step = StepWeights::of_halves(tile, lane_);
          __syncwarp();
          request(slot);
          add(step, input);
        } else {
          const QuantisedStep first = QuantisedStep::of_tile(format, tile, 0, lane_);
          const QuantisedStep second = QuantisedStep::of_tile(format, tile, 1, lane_);
          __syncwarp();
          request(slot);
          add(first.weights(Levels(format.zero), false), 2 * input);
          if (input * kTileInputs + kStepInputs < weights_.inputs)
            add(second.weights(Levels(format.zero), false), 2 * input + 1);
        }
        slot = (slot + 1) & (depth_ - 1);
        took();
      }
      const int lower = lane_ % 2;
      Pair sums;
      for (int i = 0; i < 2; ++i)
        sums[i] = (chains[0][2 * i] + chains[1][2 * i]) + (chains[0][2 * i + 1] + chains[1][2 * i + 1]);
      if (lane_ % 4 < 2) finish(output, own_output(kQuantised ? format : TileFormat{}, lower, lane_), lower == 0 ? sums[0] : sums[1]);
    }
  }

 private:
  __device__ static void copy(void* to, const void* from, int bytes) { kHint ? stream_async(to, from, bytes) : copy_async(to, from, bytes); }
  __device__ void request(int slot) {
    if (next_output_ < seat_.end_output) {
      std::byte* to = slots_ + slot * weights_.tile_bytes;
      !kQuantised || weights_.format.bits == 0 ? copy_halves(*reinterpret_cast<HalfTile*>(to)) : copy_tile(to);
      next_input_ += seat_.across;
      if (next_input_ >= weights_.tiles) next_input_ = seat_.first_input, next_output_ += seat_.teams;
    }
    commit_copies();
  }

  __device__ void copy_tile(std::byte* to) const {
    const int own = lane_ * 16;
    const std::byte* from =
        weights_.data + std::int64_t{next_output_ * weights_.tiles + next_input_} * weights_.tile_bytes + own;
#pragma unroll
    for (int byte = 0; byte < kMostTileBytes; byte += kWarp * 16) {
      if (byte < weights_.tile_bytes - own) copy(to + own + byte, from + byte, 16);
    }
  }

  /// K is a multiple of half a step. Inputs past it are zeros.
  __device__ void copy_halves(HalfTile& to) const {
    const int column = lane_ % 8 * kPiece;
    const int input = next_input_ * kStepInputs + column;
    const bool present = input < weights_.inputs;
    const __half* from = reinterpret_cast<const __half*>(weights_.data) +
                         std::int64_t{next_output_ * kTileOutputs + lane_ / 8} * weights_.inputs +
                         (present ? input : 0);
#pragma unroll
    for (int line = 0; line < kTileOutputs; line += 4)
      copy(to.at(line + lane_ / 8, column), from + line * weights_.inputs, present ? 16 : 0);
  }

  int lane_ = static_cast<int>(fresh_thread_index() % kWarp);
  const Weights& weights_;
  Seat seat_;
  std::byte* slots_;
  int depth_;
  int next_output_, next_input_;
};

/// The shared memory of a block's GEMVs.
struct GemvMemory {
  std::byte* slots;  ///< The calling warp's.
  int slot_bytes;
  float* sums;
  Progress* progress;
};

/// A block's tiles of outputs, times a vector.
template <bool kQuantised, bool kHint>
class Gemv {
 public:
  __device__ Gemv(const Weights& weights, const Range& tiles, const GemvMemory& memory)
      : weights_(weights),
        tiles_(tiles),
        memory_(memory),
        stream_(weights,
                {tiles.first + (warp_index() >> weights.across_shift), tiles.first + tiles.size,
                 kWarps >> weights.across_shift, warp_index() & ((1 << weights.across_shift) - 1),
                 1 << weights.across_shift},
                memory.slots, memory.slot_bytes) {}

  __device__ void start() { stream_.start(); }

  /// Called by the whole block, once it has set the inputs. Calls finish(output, sum) for each of
  /// the block's outputs, which count from its first.
  template <class Inputs, class Finish>
  __device__ void multiply(const Inputs& inputs, const Finish& finish) {
    const int shift = weights_.across_shift;
    const int bytes = tiles_.size * weights_.output_tile_bytes();
    float* own_sums = memory_.sums + (warp_index() & ((1 << shift) - 1)) * tiles_.size * kTileOutputs;
    int taken = stream_.depth() * kWarps * weights_.tile_bytes;
    sync_workers();
    stream_.multiply(
        inputs.own_piece(),
        [&] {
          if (threadIdx.x > 0) return;
          taken = min(taken + kWarps * weights_.tile_bytes, bytes);
          memory_.progress->report(taken);
        },
        [&](int tile, int output, float sum) {
          own_sums[(tile - tiles_.first) * kTileOutputs + output] = sum;
        });
    if (threadIdx.x == 0) memory_.progress->pass(bytes);
    sync_workers();
    const int parts = min(1 << shift, weights_.tiles);
#pragma unroll 1
    for (int output = threadIdx.x; output < tiles_.size * kTileOutputs; output += kThreads) {
      float sum = 0;
#pragma unroll
      for (int part = 0; part < kWarps; ++part) {
        if (part < parts) sum += memory_.sums[part * tiles_.size * kTileOutputs + output];
      }
      finish(output, sum);
    }
  }

 private:
  const Weights& weights_;
  Range tiles_;
  GemvMemory memory_;
  TileStream<kQuantised, kHint> stream_;
};

/// An input that is not zero, and the offset of its row of weights.
struct alignas(8) ActiveInput {
  int offset;
  float value;
};

/// Called by a whole warp. Returns the length of the list.
__device__ inline int list_active(const float* inputs, int count, int width, ActiveInput* list) {
  int length = 0;
#pragma unroll 1
  for (int row = lane_index(); row - lane_index() < count; row += kWarp) {
    const float value = row < count ? inputs[row] : 0;
    const unsigned active = __ballot_sync(kAllLanes, value != 0);
    if (value != 0)
      list[length + __popc(active & ((1U << lane_index()) - 1))] = {row * width, value};
    length += __popc(active);
  }
  return length;
}

/// The weighted sum of the listed fp16 rows, for the columns of one piece.
__device__ inline Floats<kPiece> sum_rows(const __half* own_piece, const ActiveInput* list,
                                          int length) {
  constexpr int kInFlight = 12;
  constexpr int kLineLanes = kCacheLine / sizeof(uint4);
  Floats<kPiece> sums{};
#pragma unroll 1
  for (int n = kInFlight + threadIdx.x % kLineLanes; n < length; n += kLineLanes)
    prefetch_line(own_piece + list[n].offset);
#pragma unroll 1
  for (; length > 0; list += kInFlight, length -= kInFlight) {
    uint4 rows[kInFlight] = {};
#pragma unroll
    for (int n = 0; n < kInFlight; ++n) {
      if (n < length) rows[n] = stream_load(own_piece + list[n].offset);
    }
#pragma unroll
    for (int n = 0; n < kInFlight; ++n) {
      if (n >= length) return sums;
      const Floats<kPiece> weights = widen(bit_cast<Halves<kPiece>>(rows[n]));
      for (int i = 0; i < kPiece; ++i) sums[i] = fmaf(weights[i], list[n].value, sums[i]);
    }
  }
  return sums;
}

}  // namespace godwit::cuda::mega
