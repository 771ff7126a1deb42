#pragma once

#include "backend/cuda/kernels/mailbox.cuh"
#include "backend/cuda/kernels/mega_tile_gemv.cuh"
#include "backend/cuda/kernels/megakernel.hpp"
#include "backend/cuda/kernels/wkv7.cuh"

// The megakernel's time mix for one head: the low-rank products' second factors, the gates, the
// recurrence and the group norm.

namespace godwit::cuda::mega {

/// Where a low-rank product starts among all of them, each at its largest.
__host__ __device__ constexpr int rank_offset(int projection) {
  return (projection > kDecay ? most_rank(kDecay) : 0) +
         (projection > kRate ? most_rank(kRate) : 0) + (projection > kGate ? most_rank(kGate) : 0);
}

constexpr int kRankValues = rank_offset(kValueMix) + most_rank(kValueMix);

/// The projections' mailbox has the low-rank values first, and then three whole vectors.
__host__ __device__ constexpr int mailbox_offset(int projection, int width) {
  return projection < kDecay ? kRankValues + projection * width : rank_offset(projection);
}

using HeadInputs = Floats<kHead>[kProjections];

/// A head's rows of the second factors, in an fp16 model. A warp has kLoadRows rows of each.
class Expansion {
 public:
  using Ranks = SplitVector<kRankValues>;
  static constexpr int kStateWarps = kWarps;

  __device__ Expansion(const WarpPlace& /*place*/, const Layer& layer, int channel)
      : layer_(layer) {
    static_assert(kWarps * kLoadRows == kHead);
    const unsigned thread = fresh_thread_index();
    const int first = thread % kLineLanes * kPiece;
#pragma unroll
    for (int p = kDecay; p < kProjections; ++p) {
      const Weights& weights = layer_.expansions[p - kDecay];
      const __half* own = reinterpret_cast<const __half*>(weights.data) +
                          (channel + thread / kLineLanes) * weights.inputs + first;
      const int columns = weights.inputs - first;
      for_each_step(p, [&](int step, int column) {
        if (column < columns) steps_[step] = stream_load(own + column);
      });
    }
  }

  __device__ __forceinline__ void multiply(const Ranks& ranks, HeadInputs& inputs) const {
    const HalfBlock* own_piece = ranks.own_piece(0);
#pragma unroll
    for (int p = kDecay; p < kProjections; ++p) {
      RowSums sums;
      for_each_step(
          p, [&](int step, int /*column*/) { sums.add(steps_[step], own_piece, step * kStep); });
      const float total = sums.total();
      if (lane_index() < kLoadRows) inputs[p][warp_index() * kLoadRows + lane_index()] = total;
    }
  }

 private:
  /// Calls visit(step, column) for the steps of a second factor.
  template <class Visit>
  __device__ void for_each_step(int projection, const Visit& visit) const {
#pragma unroll
    for (int column = 0; column < most_rank(kGate); column += kStep) {
      if (column >= most_rank(projection) || column >= layer_.outputs[projection]) return;
      visit((rank_offset(projection) + column) / kStep, column);
    }
  }

  const Layer& layer_;
  uint4 steps_[kRankValues / kStep] = {};
};

/// The same in a quantised model. A warp takes one tile of outputs of one second factor.
class TileExpansion {
 public:
  using Ranks = TileInputs<kRankValues>;
  /// With fewer warps the recurrence needs less shared memory, which the tiles need.
  static constexpr int kStateWarps = 8;

  __device__ TileExpansion(const WarpPlace& place, const Layer& layer, int channel)
      : tile_(channel / kTileOutputs + warp_ % kHeadTiles),
        stream_(layer.expansions[warp_ / kHeadTiles], {tile_, tile_ + 1, 1, 0, 1}, place.slots) {}

  __device__ __forceinline__ void multiply(const Ranks& ranks, HeadInputs& inputs) {
    const int p = kDecay + warp_ / kHeadTiles;
    stream_.multiply(ranks.from(rank_offset(p)), [&](int /*tile*/, int output, float sum) {
      inputs[p][warp_ % kHeadTiles * kTileOutputs + output] = sum;
    });
  }

 private:
  static constexpr int kHeadTiles = kHead / kTileOutputs;
  static_assert(kLowRanks * kHeadTiles == kWarps);

  int warp_ = static_cast<int>(fresh_thread_index() / kWarp);
  int tile_;
  TileStream stream_;
};

template <class Factors>
class HeadMixer {
 public:
  struct Memory {
    Factors::Ranks ranks;
    HeadInputs inputs;
    Floats<kHead> parameters[kParameters];
    OpenLog logs[kWarp];  ///< The registers cannot hold the log beside the weights.
  };

  __device__ HeadMixer(const Layer& layer, int width, std::int64_t slot_offset, int head)
      : layer_(layer),
        state_(layer.heads + slot_offset, width / kHead, head),
        width_(width),
        channel_(head * kHead) {}

  /// Called by the whole block. `first_value` is in shared memory, and lasts from layer to layer.
  __device__ __forceinline__ void run(const WarpPlace& place, Memory& memory, int log_size,
                                      const Mail& mail, const float* projections,
                                      float* first_value, float* out) const {
    const float* parameters = layer_.parameters[threadIdx.x / kHead];
    const float parameter = parameters != nullptr ? parameters[channel_ + threadIdx.x % kHead] : 0;
    const bool has_state = Factors::kStateWarps == kWarps || warp_index() < Factors::kStateWarps;
    Codes codes{};
    if (has_state) {
      codes = Codes(state_);
      const OpenLog log = codes.open_log(state_, log_size);
      if (threadIdx.x < kWarp) memory.logs[threadIdx.x] = log;
    }
    Factors factors(place, layer_, channel_);
    memory.parameters[threadIdx.x / kHead][threadIdx.x % kHead] = parameter;
    receive(mail, projections, memory);
    __syncthreads();
    factors.multiply(memory.ranks, memory.inputs);
    __syncthreads();

    const int own = 2 * lane_index();
    const auto input = [&](int p) { return load<2>(memory.inputs[p].lane + own); };
    const auto vector = [&](int n) { return memory.parameters[n].lane; };
    Gates<2> gates{};
    if (threadIdx.x < kWarp) {
      const bool first_layer = layer_.outputs[kValueMix] == 0;
      if (first_layer) store(first_value + own, input(kValue));
      const GateVectors vectors{vector(0), vector(1), vector(2), vector(3), vector(4), vector(5)};
      gates = compute_gates<2>({input(kReceptance), input(kDecay), input(kKey), input(kValue),
                                input(kRate), input(kValueMix), load<2>(first_value + own)},
                               GateWeights<2>(vectors, own), first_layer);
    }
    if (has_state) {
      advance(state_, codes, memory.logs[lane_index()], gates, [&](Pair read) {
        const WkvEpilogue<2> epilogue({vector(6), vector(7), layer_.group_epsilon}, own);
        const Pair gated = epilogue(read, gates.bonus, gates.value, input(kGate));
        for (int i = 0; i < 2; ++i) mail.send(out + channel_ + own + i, gated[i]);
      });
    }
    __syncthreads();
  }

 private:
  static_assert(kParameters * kHead == kThreads && kRankValues % (4 * kWarp) == 0);
  using Codes = Int16Codes<Factors::kStateWarps, 1>;

  /// Each thread waits for four of the low-rank values, or of the head's three vectors.
  __device__ void receive(const Mail& mail, const float* projections, Memory& memory) const {
    const unsigned index = fresh_thread_index() * 4;
    Quad values[1] = {};
    if (index < kRankValues) {
      const int p = kDecay + (index >= rank_offset(kRate)) + (index >= rank_offset(kGate)) +
                    (index >= rank_offset(kValueMix));
      const int left = layer_.outputs[p] + rank_offset(p) - static_cast<int>(index);
      mail.receive({left > 0 ? projections + index : nullptr}, values);
      // An activation may have made the padding non-zero.
      for (int i = 1; i < 4; ++i) values[0][i] = i < left ? values[0][i] : 0;
      memory.ranks.set(index, values[0], layer_.expansions[p - kDecay].format);
    } else {
      const unsigned p = (index - kRankValues) / kHead;
      const float* from = projections + mailbox_offset(p, width_) + channel_ + index % kHead;
      mail.receive({p < kDecay ? from : nullptr}, values);
      if (p < kDecay) store(memory.inputs[p].lane + index % kHead, values[0]);
    }
  }

  const Layer& layer_;
  Int16Head state_;
  int width_, channel_;
};

}  // namespace godwit::cuda::mega
