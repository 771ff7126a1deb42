#pragma once

#include "backend/cuda/kernels/heads.cuh"

// The gates before RWKV-7's recurrence and the epilogue after it, for one token. A thread has kSize
// consecutive channels, and neighbouring lanes make up a head. `In` is the type of the matmuls'
// outputs.

namespace godwit::cuda {

template <int kSize>
struct GateWeights {
  __device__ GateWeights(const Wkv7Args& args, int channel)
      : decay_bias(load<kSize>(args.decay_bias + channel)),
        rate_bias(load<kSize>(args.rate_bias + channel)),
        removal_scale(load<kSize>(args.removal_scale + channel)),
        key_rate(load<kSize>(args.key_rate + channel)),
        bonus(load<kSize>(args.bonus + channel)) {
    if (args.value_bias != nullptr) value_bias = load<kSize>(args.value_bias + channel);
  }

  Floats<kSize> decay_bias, rate_bias, removal_scale, key_rate, bonus, value_bias{};
};

/// The inputs of S = S diag(exp(log_decay)) + (S removal) eraseᵀ + value keyᵀ; y = S receptance.
template <int kSize>
struct Gates {
  Floats<kSize> receptance, log_decay, key, value, removal, erase;
  float bonus;  ///< The share of the value that bypasses the state.
};

template <class In, int kSize>
__device__ Gates<kSize> compute_gates(const Wkv7Args& args, const GateWeights<kSize>& weights,
                                      int row, int channel) {
  constexpr int kLanes = kHead / kSize;
  const auto input = [&](const Rows& rows) { return load<kSize>(at<In>(rows, row, channel)); };
  const bool first_layer = args.value_mix.data == nullptr;
  Gates<kSize> gates{input(args.receptance), input(args.decay), input(args.key), input(args.value)};
  const Floats<kSize> rate = input(args.rate);
  // Loaded even in the first layer, since a branch would serialise these loads behind the others.
  const Floats<kSize> amount = input(first_layer ? args.rate : args.value_mix);
  In* first_value = at<In>(args.first_value, row, channel);
  const Floats<kSize> first = load<kSize>(first_value);
  if (first_layer) store(first_value, gates.value);

  float squares = 0;
  for (int i = 0; i < kSize; ++i) {
    gates.removal[i] = gates.key[i] * weights.removal_scale[i];
    squares += gates.removal[i] * gates.removal[i];
  }
  const float scale = rsqrtf(fmaxf(warp_sum<kLanes>(squares), kMinLength * kMinLength));
  for (int i = 0; i < kSize; ++i) {
    const float a = sigmoid(rate[i] + weights.rate_bias[i]);
    const float moved = mix(gates.value[i], first[i], sigmoid(amount[i] + weights.value_bias[i]));
    gates.value[i] = first_layer ? gates.value[i] : moved;
    gates.log_decay[i] = kDecayScale * sigmoid(gates.log_decay[i] + weights.decay_bias[i]);
    gates.key[i] *= mix(1, a, weights.key_rate[i]);
    gates.removal[i] *= scale;
    gates.erase[i] = -gates.removal[i] * a;
    gates.bonus += gates.receptance[i] * gates.key[i] * weights.bonus[i];
  }
  gates.bonus = warp_sum<kLanes>(gates.bonus);
  return gates;
}

/// The group norm, the bonus and the output gate.
template <int kSize>
class WkvEpilogue {
 public:
  __device__ WkvEpilogue(const NormVectors& norm, int channel)
      : weight_(load<kSize>(norm.weight + channel)),
        bias_(load<kSize>(norm.bias + channel)),
        epsilon_(norm.epsilon) {}

  __device__ Floats<kSize> operator()(Floats<kSize> y, float bonus, const Floats<kSize>& value,
                                      const Floats<kSize>& gate) const {
    constexpr int kLanes = kHead / kSize;
    float sum = 0;
    for (int i = 0; i < kSize; ++i) sum += y[i];
    const float mean = warp_sum<kLanes>(sum) / kHead;
    float squares = 0;
    for (int i = 0; i < kSize; ++i) {
      y[i] -= mean;
      squares += y[i] * y[i];
    }
    const float scale = rsqrtf(warp_sum<kLanes>(squares) / kHead + epsilon_);
    for (int i = 0; i < kSize; ++i)
      y[i] = (y[i] * scale * weight_[i] + bias_[i] + bonus * value[i]) * gate[i];
    return y;
  }

 private:
  Floats<kSize> weight_, bias_;
  float epsilon_;
};

}  // namespace godwit::cuda
