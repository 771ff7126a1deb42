#pragma once

#include "backend/cuda/kernels/heads.cuh"
#include "backend/cuda/kernels/int16_codes.cuh"

// The gates before RWKV-7's recurrence and the epilogue after it, for one token. A thread has kSize
// consecutive channels, and neighbouring lanes make up a head.

namespace godwit::cuda {

template <int kSize>
struct GateWeights {
  __device__ GateWeights(const GateVectors& vectors, int channel)
      : decay_bias(load<kSize>(vectors.decay_bias + channel)),
        rate_bias(load<kSize>(vectors.rate_bias + channel)),
        removal_scale(load<kSize>(vectors.removal_scale + channel)),
        key_rate(load<kSize>(vectors.key_rate + channel)),
        bonus(load<kSize>(vectors.bonus + channel)) {
    if (vectors.value_bias != nullptr) value_bias = load<kSize>(vectors.value_bias + channel);
  }

  Floats<kSize> decay_bias, rate_bias, removal_scale, key_rate, bonus, value_bias{};
};

/// The inputs of S = S diag(exp(log_decay)) + (S removal) eraseᵀ + value keyᵀ; y = S receptance.
template <int kSize>
struct Gates {
  Floats<kSize> receptance, log_decay, key, value, removal, erase;
  float bonus;  ///< The share of the value that bypasses the state.
};

/// The types of the matmuls' outputs: of decay, rate and value_mix, and of all the others.
template <class MainType, class LogitType>
struct InputTypes {
  using Main = MainType;
  using Logit = LogitType;
};

/// Returns call(InputTypes{}) for the types of these arguments.
template <class Call>
auto with_input_types(const Wkv7Args& args, const Call& call) {
  if (args.key.half) return call(InputTypes<__half, __half>{});
  return args.decay.half ? call(InputTypes<float, __half>{}) : call(InputTypes<float, float>{});
}

template <int kSize>
struct GateInputs {
  Floats<kSize> receptance, decay, key, value, rate, value_mix, first_value;
};

template <int kSize>
__device__ Gates<kSize> compute_gates(const GateInputs<kSize>& inputs,
                                      const GateWeights<kSize>& weights, bool first_layer) {
  constexpr int kLanes = kHead / kSize;
  Gates<kSize> gates{inputs.receptance, inputs.decay, inputs.key, inputs.value};
  float squares = 0;
  for (int i = 0; i < kSize; ++i) {
    gates.removal[i] = gates.key[i] * weights.removal_scale[i];
    squares += gates.removal[i] * gates.removal[i];
  }
  const float scale = rsqrtf(fmaxf(warp_sum<kLanes>(squares), kMinLength * kMinLength));
  for (int i = 0; i < kSize; ++i) {
    const float a = sigmoid(inputs.rate[i] + weights.rate_bias[i]);
    const float moved = mix(gates.value[i], inputs.first_value[i],
                            sigmoid(inputs.value_mix[i] + weights.value_bias[i]));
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

/// The same from the matmuls' outputs. In the first layer it keeps the value for the later ones.
template <class Types, int kSize>
__device__ Gates<kSize> compute_gates(const Wkv7Args& args, const GateWeights<kSize>& weights,
                                      int row, int channel) {
  using Main = typename Types::Main;
  const auto main = [&](const Rows& rows) { return load<kSize>(at<Main>(rows, row, channel)); };
  const auto logit = [&](const Rows& rows) {
    return load<kSize>(at<typename Types::Logit>(rows, row, channel));
  };
  const bool first_layer = args.value_mix.data == nullptr;
  // The last two load even in the first layer, since a branch would put them behind the others.
  const GateInputs<kSize> inputs{
      main(args.receptance), logit(args.decay), main(args.key),
      main(args.value),      logit(args.rate),  logit(first_layer ? args.rate : args.value_mix),
      main(args.first_value)};
  if (first_layer) store(at<Main>(args.first_value, row, channel), inputs.value);
  return compute_gates(inputs, weights, first_layer);
}

__device__ inline Pair decay_of(const Gates<2>& gates) {
  return {expf(gates.log_decay[0]), expf(gates.log_decay[1])};
}

/// Advances an int16 state by the first warp's token, and has that warp call finish(y). Called by
/// all the warps of `codes`. The new state is never formed, since
///
///   y = S (decay · receptance) + removed (eraseᵀ receptance) + value (keyᵀ receptance)
template <class Codes, class Finish>
__device__ void advance(const Int16Head& head, const Codes& codes, const OpenLog& log,
                        const Gates<2>& gates, const Finish& finish) {
  const Pair decay = decay_of(gates);
  Pair products[] = {gates.removal,
                     {decay[0] * gates.receptance[0], decay[1] * gates.receptance[1]}};
  codes.multiply(log, products);
  if (threadIdx.x >= kWarp) return;
  auto [removed, read] = products;
  const float erased = dot(gates.erase, gates.receptance);
  const float added = dot(gates.key, gates.receptance);
  for (int i = 0; i < 2; ++i) read[i] += removed[i] * erased + gates.value[i] * added;
  finish(read);
  log.append(head, {decay, {gates.erase, gates.key, removed, gates.value}});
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
