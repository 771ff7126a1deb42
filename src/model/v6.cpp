#include <array>

#include "model/versions.hpp"

namespace godwit {
namespace {

using enum HookPoint;

/// The inputs whose shift depends on the token, in the order of their low-rank factors.
constexpr std::string_view kInputs = "wkvrg";
constexpr int kInputCount = kInputs.size();

void measure(const Checkpoint& checkpoint, ModelInfo& info) {
  info.head_size = head_size_from(checkpoint, "blocks.0.att.time_faaaa", info.width);
  info.ranks.shift =
      (checkpoint.dimension("blocks.0.att.time_maa_w1", 1) + kInputCount - 1) / kInputCount;
  info.ranks.decay = checkpoint.dimension("blocks.0.att.time_decay_w1", 1);
}

/// Fills `u` with the normalised token, `p` with the one before it and `probe` with their mix, all
/// times the gain.
void normalise_and_shift(const Layer& layer, BufferId u, BufferId p, BufferId probe) {
  ModelBuilder& model = layer.model;
  const Norm norm = model.norm("ln1", layer.info.width, kLayerNormEpsilon);
  const WeightId gain = model.gain("att");
  const WeightId amount = model.vector("att.time_maa_x", layer.info.width);
  if (!model.is_layer_hooked()) {
    return model.emit(
        NormShiftMix{.in = layer.x,
                     .norm = norm,
                     .state = layer.att_shift,
                     .mixes = {{model.constant(0), u}, {model.constant(1), p}, {amount, probe}},
                     .gain = gain});
  }
  model.emit(Normalize{layer.x, norm, layer.info.width, u});
  model.reach({PostAttLayerNorm, PreAttTokenShift});
  model.emit(Shift{u, layer.att_shift, p});
  for (const BufferId rows : {u, p}) {
    if (!gain) break;
    model.emit(Map::multiply(rows, gain, rows));
    model.holds_scaled_inputs(rows);
  }
  model.emit(Map::mix(u, p, amount, probe));
}

/// mix(u, p, time_maa_s + z_s ∘ time_maa_w2[s]) for each input s
std::array<BufferId, kInputCount> adaptive_shift(const Layer& layer) {
  ModelBuilder& model = layer.model;
  const int width = layer.info.width;
  const int rank = layer.info.ranks.shift;
  const BufferId u = model.buffer("normed", width);
  const BufferId p = model.buffer("previous", width);
  const BufferId probe = model.matmul_input("att.xx", width);
  normalise_and_shift(layer, u, p, probe);
  model.reach({PostAttTokenShift, PreAttTokenShiftAdapt});

  std::array<BufferId, kInputCount> z;
  std::array<BufferId, kInputCount> amounts;
  std::array<BufferId, kInputCount> mixed;
  for (int s = 0; s < kInputCount; ++s) {
    z[s] = model.matmul_input(std::string("att.z") + kInputs[s], rank);
    amounts[s] = model.buffer(std::string("att.mix_") + kInputs[s], width);
    mixed[s] = model.matmul_input(std::string("att.x") + kInputs[s], width);
    model.emit(MatMul{probe,
                      model.factor_side_by_side("att.time_maa_w1", width, rank, {s, kInputCount}),
                      z[s], Activation::Tanh});
  }
  model.reach({PostAttTokenShiftAdaptActivate});
  for (int s = 0; s < kInputCount; ++s) {
    model.emit(MatMul{z[s], model.factor_stacked("att.time_maa_w2", rank, width, {s, kInputCount}),
                      amounts[s]});
  }
  for (int s = 0; s < kInputCount; ++s) {
    model.emit(Map::add(amounts[s], model.vector(std::string("att.time_maa_") + kInputs[s], width),
                        amounts[s]));
  }
  model.reach({PostAttTokenShiftAdapt, PreAttGatedTokenShift});
  for (int s = 0; s < kInputCount; ++s) model.emit(Map::mix(u, p, amounts[s], mixed[s]));
  model.reach({PostAttGatedTokenShift});
  return mixed;
}

BufferId time_mix(const Layer& layer) {
  ModelBuilder& model = layer.model;
  const ModelInfo& info = layer.info;
  const auto [xw, xk, xv, xr, xg] = adaptive_shift(layer);

  model.reach({PreAttLinear});
  const BufferId r = layer.linear(xr, "receptance", "r");
  const BufferId k = layer.linear(xk, "key", "k");
  const BufferId v = layer.linear(xv, "value", "v");
  const BufferId g = layer.linear(xg, "gate", "g", Activation::Silu);
  model.reach({PostAttLinear, PreAttTimeDecayAdapt});

  const BufferId w = layer.low_rank(xw, "time_decay_w", "w", info.ranks.decay, Activation::Tanh,
                                    {PostAttTimeDecayAdaptActivate});
  model.emit(Map::add(w, model.vector("att.time_decay", info.width), w));
  model.reach({PostAttTimeDecayAdapt, PreAttTimeDecayActivate});
  model.emit(Map::apply(Activation::Decay, w, w));
  model.reach({PostAttTimeDecayActivate});

  return layer.scan_and_gate({.receptance = r,
                              .decay = w,
                              .key = k,
                              .value = v,
                              .bonus = model.vector("att.time_faaaa", info.width)},
                             g);
}

void channel_mix(const Layer& layer) {
  layer.feed_forward(layer.shift_and_mix("ffn.time_maa_", "kr", Layer::Toward::Previous));
}

}  // namespace

const Version kV6{measure, matrix_state, time_mix, channel_mix};

}  // namespace godwit
