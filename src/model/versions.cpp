#include "model/versions.hpp"

#include "base/error.hpp"

namespace godwit {

using enum HookPoint;

namespace {

void mix_with_zeros(ModelBuilder& model, const NormShiftMix& op, int width) {
  const BufferId normed = model.buffer("normed", width);
  model.emit(Normalize{op.in, op.norm, width, normed});
  for (const auto& [amount, out] : op.mixes) model.emit(Map::mix(normed, 0.0F, amount, out));
}

}  // namespace

std::vector<BufferId> Layer::shift_and_mix(const std::string& prefix, std::string_view letters,
                                           Toward toward, BufferId unmixed) const {
  const bool att = prefix.starts_with("att");
  NormShiftMix op{.in = x,
                  .norm = model.norm(att ? "ln1" : "ln2", info.width, kLayerNormEpsilon),
                  .state = att ? att_shift : ffn_shift,
                  .after_norm = att ? PostAttLayerNorm : PostFfnLayerNorm,
                  .before_shift = att ? PreAttTokenShift : PreFfnTokenShift,
                  .gain = model.gain(prefix.substr(0, 3))};
  const ModelBuilder::Formula complement = [](double amount) { return 1 - amount; };
  std::vector<BufferId> mixed;
  for (const char letter : letters) {
    mixed.push_back(model.matmul_input(prefix.substr(0, 4) + "x" + letter, info.width));
    op.mixes.push_back({model.vector(prefix + letter, info.width,
                                     toward == Toward::Current ? complement : nullptr),
                        mixed.back()});
  }
  if (unmixed) op.mixes.push_back({model.constant(0), unmixed});
  op.state ? model.emit(op) : mix_with_zeros(model, op, info.width);
  model.reach({att ? PostAttTokenShift : PostFfnTokenShift});
  return mixed;
}

BufferId Layer::linear(BufferId in, const std::string& matrix, const std::string& out,
                       Activation activation) const {
  const BufferId result = model.buffer("att." + out, info.width);
  model.emit(MatMul{in, model.matrix("att." + matrix, info.width, info.width), result, activation});
  return result;
}

BufferId Layer::low_rank(BufferId in, const std::string& stem, const std::string& out, int rank,
                         Activation activation, std::initializer_list<HookPoint> between) const {
  const BufferId inner = model.matmul_input("att." + out + "_inner", rank);
  const BufferId result = model.buffer("att." + out, info.width);
  model.emit(MatMul{in, model.factor("att." + stem + "1", info.width, rank), inner, activation});
  model.reach(between);
  model.emit(MatMul{inner, model.factor("att." + stem + "2", rank, info.width), result});
  return result;
}

BufferId Layer::scan_and_gate(Scan6 scan, BufferId gate) const {
  const BufferId y = model.buffer("att.y", info.width);
  const BufferId gated = model.matmul_input("att.gated", info.width);
  scan.state = recurrence.front();
  scan.out = model.buffer("att.term", info.width);
  model.reach({PreAttTimeMix});
  model.emit(scan);
  model.emit(Normalize{scan.out, model.norm("att.ln_x", info.width, kGroupNormEpsilon),
                       info.head_size, y});
  model.reach({PostAttTimeMix, PreAttGate});
  model.emit(Map::multiply(y, gate ? Operand(gate) : 1.0F, gated));
  model.reach({PostAttGate});
  return gated;
}

void Layer::feed_forward(const std::vector<BufferId>& inputs, FeedForward op) const {
  op.in = inputs.front();
  op.up = model.matrix("ffn.key", info.hidden, info.width);
  op.down = model.sparse_matrix("ffn.value", info.width, info.hidden);
  op.residual = x;
  if (inputs.size() > 1) {
    op.gate_in = inputs.back();
    op.gate = model.matrix("ffn.receptance", info.width, info.width);
  }
  model.reach({PreFfnLinear});
  model.emit(op);
}

void emit_layer(const Version& version, const Layer& layer) {
  ModelBuilder& model = layer.model;
  const int width = layer.info.width;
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

std::vector<StateId> matrix_state(ModelBuilder& model, const ModelInfo& info) {
  return {model.state({.name = "wkv", .width = info.width, .head_size = info.head_size})};
}

void early_channel_mix(const Layer& layer) {
  layer.feed_forward(layer.shift_and_mix("ffn.time_mix_", "kr", Layer::Toward::Current));
}

int head_size_from(const Checkpoint& checkpoint, const std::string& tensor, int width) {
  const Shape& shape = checkpoint.at(tensor).shape;
  // A flattened shape, or one with leading 1s, would suggest the wrong number of heads.
  const bool by_head =
      !shape.empty() && shape[0] >= 1 && shape[0] < width && width % shape[0] == 0 &&
      (element_count(shape) == shape[0] || (shape.size() > 1 && shape[0] * shape[1] == width));
  if (!by_head) {
    fail(ErrorCode::BadFormat,
         "{}: {} has the shape {}, which does not divide the width, {}, into heads. Use an "
         "unmodified checkpoint.",
         checkpoint.name(), tensor, to_string(shape), width);
  }
  return static_cast<int>(width / shape[0]);
}

}  // namespace godwit
