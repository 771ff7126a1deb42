#include "model/versions.hpp"

namespace godwit {
namespace {

using enum HookPoint;

void measure(const Checkpoint& checkpoint, ModelInfo& info) {
  info.head_size = head_size_from(checkpoint, "blocks.0.att.r_k", info.width);
  info.ranks.decay = checkpoint.dimension("blocks.0.att.w1", 1);
  info.ranks.rate = checkpoint.dimension("blocks.0.att.a1", 1);
  info.ranks.gate = checkpoint.dimension("blocks.0.att.g1", 1);
  if (info.layers > 1) info.ranks.value = checkpoint.dimension("blocks.1.att.v1", 1);
}

BufferId time_mix(const Layer& layer) {
  ModelBuilder& model = layer.model;
  const int width = layer.info.width;
  const ModelInfo::Ranks& ranks = layer.info.ranks;
  const std::vector<BufferId> mixed =
      layer.shift_and_mix("att.x_", "rkvwag", Layer::Toward::Previous);
  Wkv7 wkv{.first_value = model.carried(model.buffer("v_first", width)),
           .removal_scale = model.vector("att.k_k", width),
           .key_rate = model.vector("att.k_a", width),
           .bonus = model.vector("att.r_k", width),
           .norm = model.norm("att.ln_x", width, kGroupNormEpsilon),
           .state = layer.recurrence.front(),
           .out = model.matmul_input("att.gated", width)};

  model.reach({PreAttLinear});
  wkv.receptance = layer.linear(mixed[0], "receptance", "r");
  wkv.key = layer.linear(mixed[1], "key", "k");
  wkv.value = layer.linear(mixed[2], "value", "v");
  model.reach({PostAttLinear, PreAttAdapt});

  wkv.decay = {layer.low_rank(mixed[3], "w", "w", ranks.decay, Activation::Tanh),
               model.vector("att.w0", width)};
  wkv.rate = {layer.low_rank(mixed[4], "a", "a", ranks.rate, Activation::None),
              model.vector("att.a0", width)};
  wkv.gate = layer.low_rank(mixed[5], "g", "g", ranks.gate, Activation::Sigmoid);
  if (layer.index > 0) {
    wkv.value_mix = {layer.low_rank(mixed[2], "v", "v_mix", ranks.value, Activation::None),
                     model.vector("att.v0", width)};
  } else {
    for (const char* unused : {"att.v0", "att.v1", "att.v2"}) model.ignore(unused);
  }

  model.emit(wkv);
  model.reach({PostAttGate});
  return wkv.out;
}

void channel_mix(const Layer& layer) {
  layer.feed_forward(layer.shift_and_mix("ffn.x_", "k", Layer::Toward::Previous));
}

}  // namespace

const Version kV7{measure, matrix_state, time_mix, channel_mix};

}  // namespace godwit
