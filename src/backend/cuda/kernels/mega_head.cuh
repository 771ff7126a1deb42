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
  __device__ HeadMixer(const Layer& layer, int width, std::int64_t slot_offset, int head)
      : layer_(layer),
        state_(layer.heads + slot_offset, width / kHead, head),
        width_(width),
        channel_(head * kHead) {}

  /// Called by the whole block. `first_value` is in shared memory, and lasts from layer to layer.
  __device__ void run(int log_size, const Mail& mail, const float* projections, float* first_value,
                      float* out) const {
    __shared__ Memory memory;
    const float* parameters = layer_.parameters[threadIdx.x / kHead];
    const float parameter = parameters != nullptr ? parameters[channel_ + threadIdx.x % kHead] : 0;
    Int16Codes<kWarps> codes(state_);
    __syncthreads();
    // The registers cannot hold the log beside the weights.
    const OpenLog log = codes.open_log(state_, log_size);
    if (threadIdx.x < kWarp) memory.logs[threadIdx.x] = log;
    const Weights weights = load_weights();
    memory.parameters[threadIdx.x / kHead][threadIdx.x % kHead] = parameter;
    receive(mail, projections, memory);
    __syncthreads();
    expand(weights, memory);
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
    advance(state_, codes, memory.logs[lane_index()], gates, [&](Pair read) {
      const WkvEpilogue<2> epilogue({vector(6), vector(7), layer_.group_epsilon}, own);
      const Pair gated = epilogue(read, gates.bonus, gates.value, input(kGate));
      for (int i = 0; i < 2; ++i) mail.send(out + channel_ + own + i, gated[i]);
    });
  }

 private:
  static_assert(kWarps * kLoadRows == kHead && kParameters * kHead == kThreads);

  struct Memory {
    SplitVector<kRankValues> ranks;
    Floats<kHead> inputs[kProjections];
    Floats<kHead> parameters[kParameters];
    OpenLog logs[kWarp];
  };

  /// A warp has kLoadRows rows of each second factor.
  struct Weights {
    uint4 steps[kRankValues / kStep];
  };

  [[nodiscard]] __device__ const __half* expansion(int projection, int row) const {
    return static_cast<const __half*>(layer_.expansions[projection - kDecay]) +
           (channel_ + row) * layer_.outputs[projection];
  }

  /// Calls visit(step, column) for the steps of a second factor.
  template <class Visit>
  __device__ void for_each_step(int projection, const Visit& visit) const {
#pragma unroll
    for (int column = 0; column < most_rank(kGate); column += kStep) {
      if (column >= most_rank(projection) || column >= layer_.outputs[projection]) return;
      visit((rank_offset(projection) + column) / kStep, column);
    }
  }

  [[nodiscard]] __device__ Weights load_weights() const {
    Weights weights{};
    const int first = threadIdx.x % kLineLanes * kPiece;
#pragma unroll
    for (int p = kDecay; p < kProjections; ++p) {
      const __half* own = expansion(p, threadIdx.x / kLineLanes) + first;
      const int columns = layer_.outputs[p] - first;
      for_each_step(p, [&](int step, int column) {
        if (column < columns) weights.steps[step] = stream_load(own + column);
      });
    }
    return weights;
  }

  __device__ void expand(const Weights& weights, Memory& memory) const {
    const HalfBlock* own_piece = memory.ranks.own_piece(0);
#pragma unroll
    for (int p = kDecay; p < kProjections; ++p) {
      RowSums sums;
      for_each_step(p, [&](int step, int /*column*/) {
        sums.add(weights.steps[step], own_piece, step * kStep);
      });
      const float total = sums.total();
      if (lane_index() < kLoadRows)
        memory.inputs[p][warp_index() * kLoadRows + lane_index()] = total;
    }
  }

  /// Each thread waits for four of the low-rank values, or of the head's three vectors.
  __device__ void receive(const Mail& mail, const float* projections, Memory& memory) const {
    const unsigned index = threadIdx.x * 4;
    Quad values[1] = {};
    if (index < kRankValues) {
      const int p = kDecay + (index >= rank_offset(kRate)) + (index >= rank_offset(kGate)) +
                    (index >= rank_offset(kValueMix));
      if (static_cast<int>(index) - rank_offset(p) < layer_.outputs[p])
        mail.receive({projections + index}, values);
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
