#include "model/definition.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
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

void emit_layer(const Version& version, Layer layer) {
  using enum HookPoint;
  ModelBuilder& model = layer.model;
  const int width = layer.info.width;
  model.enter_layer(layer.index);
  layer.att_shift = model.state({.name = "att_shift", .width = width});
  layer.recurrence = version.recurrence(model, layer.info);
  layer.ffn_shift = model.state({.name = "ffn_shift", .width = width});

  model.reach({PreAtt});
  const BufferId gated = version.time_mix(layer);
  model.reach({PreAttOut});
  const WeightId output = model.matrix("att.output", width, width);
  if (model.is_hooked(PostAttOut)) {
    const BufferId out = model.buffer("att.out", width);
    model.emit(MatMul{gated, output, out});
    model.reach({PostAttOut});
    model.emit(Map::add(layer.x, out, layer.x));
  } else {
    model.emit(MatMul{.in = gated, .matrix = output, .out = layer.x, .accumulate = true});
  }
  model.reach({PostAtt, PreFfn});
  version.channel_mix(layer);
  model.reach({PostFfn});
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

Definition define_model(const Checkpoint& checkpoint, const DefineOptions& options) {
  ModelInfo info{.version = detect_version(checkpoint),
                 .vocabulary = checkpoint.dimension("emb.weight", 0),
                 .layers = count_layers(checkpoint),
                 .width = checkpoint.dimension("emb.weight", 1),
                 .hidden = checkpoint.dimension("blocks.0.ffn.key.weight", 0)};
  const Version& version = *std::array{&kV4, &kV5, &kV6, &kV7}[info.version - 4];
  version.measure(checkpoint, info);

  ModelBuilder model(checkpoint, info, options);
  const BufferId embedding = model.embed("emb");
  model.reach({HookPoint::PostEmbedLoaded});
  const BufferId x = model.carried_buffer("x", info.width);
  model.emit(Normalize{embedding, model.norm("blocks.0.ln0", info.width, kLayerNormEpsilon),
                       info.width, x});
  model.reach({HookPoint::PostEmbedLayerNorm});
  for (int layer = 0; layer < info.layers; ++layer) emit_layer(version, {model, info, layer, x});
  model.leave_layers();
  model.head(x, model.norm("ln_out", info.width, kLayerNormEpsilon), "head");
  model.reach({HookPoint::PostHead});
  return std::move(model).finish();
}

}  // namespace godwit
