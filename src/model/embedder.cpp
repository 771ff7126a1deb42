#include "model/embedder.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "model/versions.hpp"

namespace godwit {
namespace {

void emit_embedding_head(ModelBuilder& model, std::string_view prefix, int width, BufferId out) {
  const BufferId pooled = model.program().embedding;
  const BufferId in = model.matmul_input("head.in", width);
  const BufferId inner = model.matmul_input("head.inner", width);
  model.begin_entry(out);
  model.set_prefix(std::string(prefix));
  model.emit(Map::apply(Activation::None, pooled, in));
  model.emit(MatMul{in, model.matrix("fc1", width, width), inner});
  model.emit(Map::apply(Activation::Relu, inner, inner));
  model.emit(MatMul{
      .in = inner, .matrix = model.matrix("fc2", width, width), .out = pooled, .accumulate = true});
  model.emit(Normalize{pooled, model.norm("norm", width, kLayerNormEpsilon), width, out});
}

ModelInfo reranker_info(const Checkpoint& whole, ModelInfo info) {
  Checkpoint::Tensors own;
  for (const auto& [name, tensor] : whole.tensors()) {
    if (name.starts_with(kRerankerPrefix)) own[name.substr(kRerankerPrefix.size())] = tensor;
  }
  const Checkpoint reranker(whole.name() + "'s reranker", std::move(own));
  info.layers = info.reranker_layers;
  info.hidden = reranker.dimension("blocks.0.ffn.key.weight", 0);
  kV7.measure(reranker, info);
  return info;
}

StateId matrices_of(const Program& program, int layer) {
  const auto found = std::ranges::find_if(program.states, [&](const StateSpec& part) {
    return part.layer == layer && part.head_size > 0;
  });
  return {static_cast<int>(found - program.states.begin())};
}

void emit_reranker(ModelBuilder& model, const ModelInfo& embedder, BufferId x) {
  const std::vector<int> sources = reranker_sources(model.checkpoint());
  const bool fits = std::set(sources.begin(), sources.end()).size() == sources.size() &&
                    std::ranges::min(sources) >= 0 && std::ranges::max(sources) < embedder.layers;
  const ModelInfo info = reranker_info(model.checkpoint(), embedder);
  if (!fits || embedder.version != 7 || info.head_size != embedder.head_size) {
    fail(ErrorCode::BadFormat, "{}: its reranker does not fit its layers. Convert it again.",
         model.checkpoint().name());
  }
  const int width = info.width;
  const BufferId start = model.program().embedding;
  const BufferId in = model.matmul_input("head.in", width);
  const BufferId inner = model.matmul_input("head.inner", width);
  const BufferId logit = model.buffer("relevance", 1);

  model.begin_entry(logit);
  model.set_prefix(std::string(kRerankerPrefix));
  model.ignore("sources");
  model.emit(Map::apply(Activation::None, model.vector("emb.weight", width), start));
  model.emit(Normalize{start, model.norm("blocks.0.ln0", width, kLayerNormEpsilon), width, x});
  for (int layer = 0; layer < info.layers; ++layer) {
    model.set_prefix(fmt::format("{}blocks.{}.", kRerankerPrefix, layer));
    emit_layer(kV7,
               {model, info, layer, x, {}, {}, {matrices_of(model.program(), sources[layer])}});
  }
  model.set_prefix(std::string(kRerankerPrefix));
  model.emit(Normalize{x, model.norm("ln_out", width, kLayerNormEpsilon), width, in});
  model.emit(MatMul{in, model.matrix("head.0", width, width), start});
  model.emit(Map::add(start, model.vector("head.0.bias", width), inner, Activation::Tanh));
  model.emit(MatMul{inner, model.matrix("head.2", 1, width), logit});
}

}  // namespace

bool is_embedder(const Checkpoint& checkpoint) {
  return checkpoint.has(std::string(kEmbeddingHeads.front()) + "fc1.weight");
}

std::vector<int> reranker_sources(const Checkpoint& checkpoint) {
  constexpr float kBeyondAnyLayer = 1e6;
  std::vector<int> layers;
  if (!checkpoint.has(kRerankerSources)) return layers;
  for (const float layer : checkpoint.at(kRerankerSources).open().to_floats())
    layers.push_back(layer >= 0 && layer < kBeyondAnyLayer ? static_cast<int>(layer) : -1);
  return layers;
}

Checkpoint::Tensor tensor_of_sources(std::span<const int> sources) {
  const TensorView view =
      TensorView::contiguous(DType::F32, {std::ssize(sources)},
                             Bytes::own(std::vector<float>(sources.begin(), sources.end())));
  return {view.shape, [view] { return TensorView(view); }};
}

void emit_embedder(ModelBuilder& model, const ModelInfo& info, BufferId x, const Norm& last_norm) {
  // The first layer is done with this buffer.
  const BufferId normed = model.program().hidden = model.program().embedding;
  model.emit(Normalize{x, last_norm, info.width, normed});
  for (const std::string_view head : kEmbeddingHeads)
    emit_embedding_head(model, head, info.width, x);
  if (info.reranker_layers > 0) emit_reranker(model, info, x);
}

}  // namespace godwit
