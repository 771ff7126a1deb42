#include "model/v7.hpp"

#include "base/error.hpp"

namespace godwit {
namespace {

constexpr float kLayerNormEpsilon = 1e-5F;
constexpr float kGroupNormEpsilon = 64e-5F;

void emit_time_mix(const ModelInfo& info, ModelBuilder& model, BufferId x, bool first_layer) {
  const int width = info.width;
  NormShiftMix shift{x, model.norm("ln1", width, kLayerNormEpsilon),
                     model.state("att_shift", width)};
  Products inputs;
  Products expansions;

  // mix(u, p, x_s)
  const auto mixed = [&](const std::string& s) {
    const BufferId out = model.product_input("att.mixed_" + s, width);
    shift.mixes.push_back({model.vector("att.x_" + s, width), out});
    return out;
  };
  // matrix · in
  const auto linear = [&](BufferId in, const std::string& matrix, const std::string& result) {
    const BufferId out = model.buffer(result, width);
    inputs.products.push_back({in, model.matrix("att." + matrix, width, width), out});
    return out;
  };
  // activation(in ∘ s1) ∘ s2
  const auto low_rank = [&](BufferId in, const std::string& s, int rank, Activation activation) {
    const std::string name = "att." + s;
    const BufferId inner = model.product_input(name + "_inner", rank);
    const BufferId out = model.buffer(name, width);
    inputs.products.push_back({in, model.factor(name + "1", width, rank), inner, activation});
    expansions.products.push_back({inner, model.factor(name + "2", rank, width), out});
    return out;
  };

  const BufferId mixed_v = mixed("v");
  Wkv7 wkv{
      .receptance = linear(mixed("r"), "receptance", "att.r"),
      .key = linear(mixed("k"), "key", "att.k"),
      .value = linear(mixed_v, "value", first_layer ? "v_first" : "att.value"),
      .decay = {low_rank(mixed("w"), "w", info.ranks.decay, Activation::Tanh),
                model.vector("att.w0", width)},
      .rate = {low_rank(mixed("a"), "a", info.ranks.rate, Activation::None),
               model.vector("att.a0", width)},
      .gate = low_rank(mixed("g"), "g", info.ranks.gate, Activation::Sigmoid),
      .removal_scale = model.vector("att.k_k", width),
      .key_rate = model.vector("att.k_a", width),
      .bonus = model.vector("att.r_k", width),
      .norm = model.norm("att.ln_x", width, kGroupNormEpsilon),
      .state = model.state("wkv", width, info.head_size),
      .out = model.product_input("att.gated", width),
  };
  if (first_layer) {
    for (const char* unused : {"att.v0", "att.v1", "att.v2"}) model.ignore(unused);
  } else {
    wkv.value_mix = {low_rank(mixed_v, "v", info.ranks.value, Activation::None),
                     model.vector("att.v0", width)};
    wkv.first_value = model.buffer("v_first", width);
  }

  model.emit(shift);
  model.emit(inputs);
  model.emit(expansions);
  model.emit(wkv);
  model.emit(Product{.in = wkv.out,
                     .matrix = model.matrix("att.output", width, width),
                     .out = x,
                     .accumulate = true});
}

void emit_channel_mix(const ModelInfo& info, ModelBuilder& model, BufferId x) {
  const int width = info.width;
  const BufferId mixed = model.product_input("ffn.mixed_k", width);
  model.emit(NormShiftMix{x,
                          model.norm("ln2", width, kLayerNormEpsilon),
                          model.state("ffn_shift", width),
                          {{model.vector("ffn.x_k", width), mixed}}});
  model.emit(FeedForward{mixed, model.matrix("ffn.key", info.hidden, width),
                         model.sparse_matrix("ffn.value", width, info.hidden), x});
}

int count_layers(const Checkpoint& checkpoint) {
  const auto has_block = [&](int layer) {
    const std::string prefix = fmt::format("blocks.{}.", layer);
    const auto next = checkpoint.tensors().lower_bound(prefix);
    return next != checkpoint.tensors().end() && next->first.starts_with(prefix);
  };
  int layers = 0;
  while (has_block(layers)) ++layers;
  return layers;
}

}  // namespace

ModelInfo measure_v7(const Checkpoint& checkpoint) {
  ModelInfo info{
      .version = 7,
      .vocabulary = checkpoint.dimension("emb.weight", 0),
      .layers = count_layers(checkpoint),
      .width = checkpoint.dimension("emb.weight", 1),
      .head_size = checkpoint.dimension("blocks.0.att.r_k", 1),
      .hidden = checkpoint.dimension("blocks.0.ffn.key.weight", 0),
      .ranks = {.decay = checkpoint.dimension("blocks.0.att.w1", 1),
                .rate = checkpoint.dimension("blocks.0.att.a1", 1),
                .gate = checkpoint.dimension("blocks.0.att.g1", 1)},
  };
  if (info.layers > 1) info.ranks.value = checkpoint.dimension("blocks.1.att.v1", 1);
  if (info.width % info.head_size != 0) {
    fail(ErrorCode::BadFormat,
         "{}: the width, {}, is no multiple of the head size, {}. Use an unmodified checkpoint.",
         checkpoint.name(), info.width, info.head_size);
  }
  return info;
}

void emit_v7(const ModelInfo& info, ModelBuilder& model) {
  const WeightId table = model.table("emb", info.vocabulary, info.width);
  const BufferId x = model.embed(table, model.norm("blocks.0.ln0", info.width, kLayerNormEpsilon));
  for (int layer = 0; layer < info.layers; ++layer) {
    model.enter_layer(layer);
    emit_time_mix(info, model, x, layer == 0);
    emit_channel_mix(info, model, x);
  }
  model.leave_layers();
  const Norm norm = model.norm("ln_out", info.width, kLayerNormEpsilon);
  model.head(x, norm, model.matrix("head", info.vocabulary, info.width));
}

}  // namespace godwit
