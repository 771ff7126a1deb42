#include "model/definition.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "model/embedder.hpp"
#include "model/versions.hpp"

namespace godwit {
namespace {

/// Some work on a program is quadratic in its layers, and a small file can hold thousands.
constexpr int kMostLayers = 512;

bool any_name_contains(const Checkpoint& checkpoint, std::string_view part) {
  return std::ranges::any_of(checkpoint.tensors(), [&](const auto& tensor) {
    return tensor.first.find(part) != std::string::npos;
  });
}

[[noreturn]] void refuse_as_no_model(const Checkpoint& checkpoint) {
  const char* content = "tensors of another kind of model, or of another layout";
  if (checkpoint.tensors().empty()) content = "no tensors";
  if (any_name_contains(checkpoint, "time_state")) content = "a tuned initial state";
  if (any_name_contains(checkpoint, "lora")) content = "a LoRA adapter";

  fail(ErrorCode::Unsupported,
       "{} is not an RWKV checkpoint: it holds {}. Use a model of RWKV-4 to RWKV-7; adapters go "
       "with --lora or --state.",
       checkpoint.name(), content);
}

int detect_version(const Checkpoint& checkpoint) {
  const auto has = [&](const char* name) {
    return checkpoint.has(std::string("blocks.0.att.") + name);
  };
  if (!checkpoint.has("emb.weight") && !has("key.weight")) refuse_as_no_model(checkpoint);
  if (any_name_contains(checkpoint, ".lora_A")) {
    fail(ErrorCode::Unsupported,
         "{} holds a model with an adapter that is not merged. Give it with --lora, beside the "
         "model that it was trained from.",
         checkpoint.name());
  }
  if (checkpoint.has("head.2.weight")) {
    fail(ErrorCode::Unsupported,
         "{} is a reranker, which works from an embedder's states. Give it with --reranker, beside "
         "the embedder that it belongs to.",
         checkpoint.name());
  }
  if (has("r_k")) return 7;
  if (has("time_maa_x")) return 6;
  if (has("ln_x.weight") && has("time_decay")) return 5;
  if (has("time_first")) return 4;
  refuse_as_no_model(checkpoint);
}

int count_layers(const Checkpoint& checkpoint) {
  const auto has_block = [&](int layer) {
    const std::string prefix = fmt::format("blocks.{}.", layer);
    const auto next = checkpoint.tensors().lower_bound(prefix);
    return next != checkpoint.tensors().end() && next->first.starts_with(prefix);
  };
  int layers = 0;
  while (has_block(layers)) ++layers;
  if (layers > kMostLayers) {
    fail(ErrorCode::Unsupported, "{} has {} layers, and the limit is {}. Use a plain RWKV model.",
         checkpoint.name(), layers, kMostLayers);
  }
  return layers;
}

Layer begin_layer(const Version& version, Layer layer) {
  ModelBuilder& model = layer.model;
  model.enter_layer(layer.index);
  layer.att_shift = model.state({.name = "att_shift", .width = layer.info.width});
  layer.recurrence = version.recurrence(model, layer.info);
  layer.ffn_shift = model.state({.name = "ffn_shift", .width = layer.info.width});
  return layer;
}

}  // namespace

std::int64_t Definition::parameters() const {
  std::int64_t total = 0;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const WeightSpec& weight = program.weights[i];
    if (!sources[i].tensor.empty()) total += std::int64_t{weight.rows} * weight.columns;
  }
  return total;
}

WeightId Definition::constant(std::string name, int size, float value, Scaling scaling) {
  const auto fill = [size, value](const TensorView&) {
    return TensorView::contiguous(DType::F32, {size}, Bytes::own(std::vector<float>(size, value)));
  };
  sources.push_back({.prepare = fill, .scaling = {.columns = std::move(scaling)}});
  return program.add(WeightSpec{std::move(name), WeightUse::Vector, 1, size});
}

void Definition::add_taps(bool crosses_devices) {
  program.tapped = program.buffer({"tapped", info.width});
  for (int layer = 0; layer < info.layers; ++layer) {
    std::size_t& next = layers[layer + 1].operation;
    next += layer;
    program.operations.emplace(program.operations.begin() + static_cast<std::ptrdiff_t>(next++),
                               Tap{layer, carried.front()});
  }
  if (crosses_devices) carried.push_back(program.tapped);
}

std::string architecture_of(const ModelInfo& info) {
  if (info.embedder)
    return info.reranker_layers > 0 ? "EmbeddingRWKV with a reranker" : "EmbeddingRWKV";
  return fmt::format("RWKV-{}{}", info.version, info.ranks.deep_embed > 0 ? "a" : "");
}

Definition define_model(const Checkpoint& checkpoint, const DefineOptions& options) {
  ModelInfo info{.version = detect_version(checkpoint),
                 .vocabulary = checkpoint.dimension("emb.weight", 0),
                 .layers = count_layers(checkpoint),
                 .width = checkpoint.dimension("emb.weight", 1),
                 .hidden = checkpoint.dimension("blocks.0.ffn.key.weight", 0)};
  const bool deep = info.version == 7 && checkpoint.has("blocks.0.ffn.s_emb.weight");
  const Version& version = deep ? kV7a : *std::array{&kV4, &kV5, &kV6, &kV7}[info.version - 4];
  version.measure(checkpoint, info);
  info.embedder = is_embedder(checkpoint);
  info.reranker_layers = static_cast<int>(reranker_sources(checkpoint).size());

  ModelBuilder model(checkpoint, info, options);
  const BufferId embedding = model.embed("emb");
  model.reach({HookPoint::PostEmbedLoaded});
  const BufferId x = model.carried(model.buffer("x", info.width));
  model.emit(Normalize{embedding, model.norm("blocks.0.ln0", info.width, kLayerNormEpsilon),
                       info.width, x});
  model.reach({HookPoint::PostEmbedLayerNorm});
  for (int layer = 0; layer < info.layers; ++layer)
    emit_layer(version, begin_layer(version, {model, info, layer, x}));
  model.leave_layers();
  const Norm last_norm = model.norm("ln_out", info.width, kLayerNormEpsilon);
  if (info.embedder) {
    emit_embedder(model, info, x, last_norm);
  } else {
    model.head(x, last_norm, "head");
    model.reach({HookPoint::PostHead});
  }
  return std::move(model).finish();
}

}  // namespace godwit
