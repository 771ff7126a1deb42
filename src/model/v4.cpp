#include <cmath>

#include "model/versions.hpp"

namespace godwit {
namespace {

using enum HookPoint;

void measure(const Checkpoint& /*checkpoint*/, ModelInfo& /*info*/) {}

std::vector<StateId> recurrence(ModelBuilder& model, const ModelInfo& info) {
  return {model.state({.name = "num", .width = info.width}),
          model.state({.name = "den", .width = info.width}),
          model.state({.name = "max", .width = info.width, .initial = -1e30F})};
}

BufferId time_mix(const Layer& layer) {
  ModelBuilder& model = layer.model;
  const int width = layer.info.width;
  const std::vector<BufferId> mixed =
      layer.shift_and_mix("att.time_mix_", "rkv", Layer::Toward::Current);

  model.reach({PreAttLinear});
  const BufferId r = layer.linear(mixed[0], "receptance", "r", Activation::Sigmoid);
  const BufferId k = layer.linear(mixed[1], "key", "k");
  const BufferId v = layer.linear(mixed[2], "value", "v");
  model.reach({PostAttLinear, PreAttTimeMix});

  const BufferId y = model.buffer("att.y", width);
  const BufferId gated = model.matmul_input("att.gated", width);
  model.emit(Scan4{
      .key = k,
      .value = v,
      .log_decay = model.vector("att.time_decay", width, [](double d) { return -std::exp(d); }),
      .bonus = model.vector("att.time_first", width),
      .numerator = layer.recurrence[0],
      .denominator = layer.recurrence[1],
      .exponent = layer.recurrence[2],
      .out = y});
  model.emit(Map::multiply(r, y, gated));
  model.reach({PostAttTimeMix});
  return gated;
}

}  // namespace

const Version kV4{measure, recurrence, time_mix, early_channel_mix};

}  // namespace godwit
