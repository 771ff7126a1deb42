// RWKV-7a (DeepEmbed): RWKV-7 with a gain on each hidden unit, which a table gives by token.

#include <algorithm>

#include "model/versions.hpp"

namespace godwit {
namespace {

void measure(const Checkpoint& checkpoint, ModelInfo& info) {
  kV7.measure(checkpoint, info);
  constexpr int kMostRank = 1024;  // Its square is a width.
  info.ranks.deep_embed = std::min(checkpoint.dimension("blocks.0.ffn.s1", 1), kMostRank);
}

BufferId normed_embedding(const Layer& layer) {
  return layer.model.carried(layer.model.matmul_input("embedding.normed", layer.info.width));
}

BufferId time_mix(const Layer& layer) {
  if (layer.index == 0)
    layer.model.emit(Map::apply(Activation::None, layer.x, normed_embedding(layer)));
  return kV7.time_mix(layer);
}

void channel_mix(const Layer& layer) {
  ModelBuilder& model = layer.model;
  const int width = layer.info.width;
  const int hidden = layer.info.hidden;
  const int rank = layer.info.ranks.deep_embed;
  const BufferId normed = model.matmul_input("ffn.xs", width);
  const BufferId matrices = model.buffer("ffn.s_emb", rank * rank);
  const BufferId inner = model.buffer("ffn.s_inner", rank);
  const BufferId product = model.matmul_input("ffn.s_product", rank);
  const BufferId gain = model.buffer("ffn.s", hidden);

  const auto mixed = layer.shift_and_mix("ffn.x_", "k", Layer::Toward::Previous, normed);
  model.emit(Embed{model.table("ffn.s_emb", rank * rank), matrices});
  model.emit(MatMul{.in = normed_embedding(layer),
                    .matrix = model.matrix("ffn.s_emb_x", rank * rank, width),
                    .out = matrices,
                    .accumulate = true});
  model.emit(MatMul{normed, model.factor("ffn.s1", width, rank), inner});
  model.emit(RowMatMul{inner, matrices, product});
  model.emit(MatMul{product, model.factor("ffn.s2", rank, hidden), gain});
  layer.feed_forward(mixed, {.gain = gain, .gain_bias = model.vector("ffn.s0", hidden)});
}

}  // namespace

const Version kV7a{measure, matrix_state, time_mix, channel_mix};

}  // namespace godwit
