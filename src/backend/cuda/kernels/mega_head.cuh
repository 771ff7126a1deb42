#pragma once

#include "backend/cuda/kernels/mailbox.cuh"
#include "backend/cuda/kernels/mega_gemv.cuh"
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

class HeadMixer {
 public:
  struct Memory {
    SplitVector<kRankValues> ranks;
    Floats<kHead> inputs[kProjections];
    Floats<kHead> parameters[kParameters];
    OpenLog logs[kWarp];  ///< The registers cannot hold the log beside the weights.
  };

  __device__ HeadMixer(const Layer& layer, int width, std::int64_t slot_offset, int head)
      : layer_(layer),
        state_(layer.heads + slot_offset, width / kHead, head),
        width_(width),
        channel_(head * kHead) {}

  /// Called by the whole block. `first_value` is in shared memory, and lasts from layer to layer.
  template <bool kQuantised, bool kHint>
  __device__ void run(int log_size, const Mail& mail, const float* projections, float* first_value,
                      float* out, Memory& memory, const GemvMemory& gemv) const {
    // A warp takes one tile of outputs of one second factor.
    const int low_rank = warp_index() / kHeadTiles;
    const int tile = channel_ / kTileOutputs + warp_index() % kHeadTiles;
    TileStream<kQuantised, kHint> expansion(layer_.expansions[low_rank], {tile, tile + 1, 1, 0, 1}, gemv.slots,
                         gemv.slot_bytes);
    expansion.start();
    const float* parameters = layer_.parameters[threadIdx.x / kHead];
    const float parameter = parameters != nullptr ? parameters[channel_ + threadIdx.x % kHead] : 0;
    const bool has_state = warp_index() < kStateWarps;
    Codes codes{};
    if (has_state) {
      codes = Codes(state_);
      const OpenLog log = codes.open_log(state_, log_size);
      if (threadIdx.x < kWarp) memory.logs[threadIdx.x] = log;
    }
    memory.parameters[threadIdx.x / kHead][threadIdx.x % kHead] = parameter;
    receive(mail, projections, memory);
    sync_workers();
    expansion.multiply(memory.ranks.own_piece() + rank_offset(kDecay + low_rank), [] {},
                       [&](int /*tile*/, int output, float sum) {
                         memory.inputs[kDecay + low_rank][tile % kHeadTiles * kTileOutputs + output] = sum;
                       });
    sync_workers();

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
    sync_workers();
  }

  static constexpr int kHeadTiles = kHead / kTileOutputs;

 private:
  static constexpr int kStateWarps = 8;
  using Codes = Int16Codes<kStateWarps, 1>;
  static_assert(kLowRanks * kHeadTiles == kWarps && kParameters * kHead == kThreads);

  /// Each thread waits for four of the low-rank values, or of the head's three vectors.
  __device__ void receive(const Mail& mail, const float* projections, Memory& memory) const {
    const unsigned index = threadIdx.x * 4;
    Quad values[1] = {};
    if (index < kRankValues) {
      const int p = kDecay + (index >= rank_offset(kRate)) + (index >= rank_offset(kGate)) +
                    (index >= rank_offset(kValueMix));
      const int left = layer_.outputs[p] + rank_offset(p) - static_cast<int>(index);
      if (left > 0) mail.receive({projections + index}, values);
      // An activation may have made the padding non-zero.
      for (int i = 1; i < 4; ++i) values[0][i] = i < left ? values[0][i] : 0;
      memory.ranks.set(index, values[0]);
    } else if (const unsigned p = (index - kRankValues) / kHead; p < kDecay) {
      mail.receive({projections + mailbox_offset(p, width_) + channel_ + index % kHead}, values);
      store(memory.inputs[p].lane + index % kHead, values[0]);
    }
  }

  const Layer& layer_;
  Int16Head state_;
  int width_, channel_;
};

}  // namespace godwit::cuda::mega
