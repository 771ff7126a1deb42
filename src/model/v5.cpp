#include <cmath>

#include "model/versions.hpp"

// The three variants differ in whether there is a gate, whether the decay and the bonus are per
// head or per channel, and whether the bonus is stored as its logarithm.

namespace godwit {
namespace {

using enum HookPoint;

void measure(const Checkpoint& checkpoint, ModelInfo& info) {
  info.head_size = head_size_from(checkpoint, "blocks.0.att.time_decay", info.width);
}

BufferId time_mix(const Layer& layer) {
  ModelBuilder& model = layer.model;
  const bool has_gate = model.has("att.gate.weight") || model.has("att.time_mix_g");
  const std::vector<BufferId> mixed =
      layer.shift_and_mix("att.time_mix_", has_gate ? "rkvg" : "rkv", Layer::Toward::Current);

  model.reach({PreAttLinear});
  Scan6 scan{.receptance = layer.linear(mixed[0], "receptance", "r"),
             .key = layer.linear(mixed[1], "key", "k"),
             .value = layer.linear(mixed[2], "value", "v")};
  const BufferId gate =
      has_gate ? layer.linear(mixed[3], "gate", "g", Activation::Silu) : BufferId{};
  model.reach({PostAttLinear});

  scan.decay = model.head_vector("att.time_decay", [](double d) { return std::exp(-std::exp(d)); });
  scan.bonus = model.has("att.time_first")
                   ? model.head_vector("att.time_first", [](double b) { return std::exp(b); })
                   : model.head_vector("att.time_faaaa", nullptr);
  return layer.scan_and_gate(scan, gate);
}

}  // namespace

const Version kV5{measure, matrix_state, time_mix, early_channel_mix};

}  // namespace godwit
