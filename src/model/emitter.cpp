#include "model/emitter.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "graph/compose.hpp"
#include "model/hook_site.hpp"

namespace godwit {
namespace {

bool must_follow(const MatMul& later, const MatMul& earlier) {
  return later.in == earlier.out || later.out == earlier.in || later.out == earlier.out;
}

}  // namespace

Emitter::Emitter(Definition& definition, std::span<const Hook> hooks)
    : definition_(definition), hooks_(hooks), reached_(hooks.size()) {}

void Emitter::begin_layer(int layer) {
  flush_products();
  layer_ = layer;
  const Program& program = definition_.program;
  definition_.layers.push_back(
      {program.operations.size(), program.weights.size(), program.states.size()});
  std::erase_if(live_,
                [&](BufferId id) { return std::ranges::count(definition_.carried, id) == 0; });
}

void Emitter::begin_entry(BufferId result) {
  in_entry_ = true;
  append(EntryPoint{result});
}

bool Emitter::applies(const Hook& hook, HookPoint point) const {
  return !in_entry_ && hook.point == point && hook.layer.value_or(layer_) == layer_;
}

bool Emitter::is_hooked(HookPoint point) const {
  return std::ranges::any_of(hooks_, [&](const Hook& hook) { return applies(hook, point); });
}

bool Emitter::is_layer_hooked() const {
  return std::ranges::any_of(hooks_, [&](const Hook& hook) {
    return is_in_layer(hook.point) && applies(hook, hook.point);
  });
}

bool Emitter::has_hook_inside(const Operation& operation) const {
  if (hooks_.empty() || !is_coarse(operation)) return false;
  bool found = false;
  Program trial = definition_.program;
  expand(trial, operation,
         {[](const Operation&) {}, [&](HookPoint point) { found = found || is_hooked(point); }});
  return found;
}

void Emitter::emit(const Operation& operation) {
  if (!has_hook_inside(operation)) return append(operation);
  const Composition parts{[this](const Operation& part) { append(part); },
                          [this](HookPoint point) { reach({point}); }};
  const auto* shift = std::get_if<NormShiftMix>(&operation);
  if (shift == nullptr || !shift->gain) return expand(definition_.program, operation, parts);
  // The gain comes last, so that the buffers within stay as they are for later hooks.
  NormShiftMix plain = *shift;
  plain.gain = {};
  expand(definition_.program, plain, parts);
  for (const auto& mix : shift->mixes) append(Map::multiply(mix.out, shift->gain, mix.out));
}

void Emitter::append(const Operation& operation) {
  // Its kernels may overwrite their inputs.
  if (const auto* op = std::get_if<Wkv7>(&operation)) {
    for (const BufferId id : {op->key, op->value, op->decay.in, op->rate.in, op->value_mix.in})
      std::erase(live_, id);
  }
  for (const BufferId id : outputs_of(operation)) {
    std::erase(live_, id);
    live_.push_back(id);
    scaled_.erase(id.index);
  }

  const auto* product = std::get_if<MatMul>(&operation);
  if (product == nullptr) {
    flush_products();
    definition_.program.operations.push_back(operation);
    return;
  }
  const Program& program = definition_.program;
  std::size_t wave = waves_.size();
  while (wave > 0 && std::ranges::none_of(waves_[wave - 1].matmuls, [&](const MatMul& other) {
           return must_follow(*product, other) ||
                  program[other.in].rows != program[product->in].rows;
         })) {
    --wave;
  }
  if (wave == waves_.size()) waves_.emplace_back();
  waves_[wave].matmuls.push_back(*product);
}

void Emitter::flush_products() {
  for (MatMuls& wave : std::exchange(waves_, {}))
    definition_.program.operations.emplace_back(std::move(wave));
}

void Emitter::reach(std::initializer_list<HookPoint> points) {
  for (const HookPoint point : points) {
    for (std::size_t i = 0; i < hooks_.size(); ++i) {
      if (!applies(hooks_[i], point)) continue;
      reached_[i] = true;
      run(hooks_[i]);
    }
  }
}

void Emitter::run(const Hook& hook) {
  std::vector<BufferId> restored;
  const auto restore = [&](BufferId id) {
    if (std::ranges::count(restored, id) > 0) return;
    restored.push_back(id);
    rescale(id, 1);
  };
  const std::map<int, std::string> marks = scaled_;
  build_hook(hook,
             {definition_, layer_, live_, [this](const Operation& op) { append(op); }, restore});
  scaled_ = marks;
  for (const BufferId id : restored) rescale(id, -1);
}

/// Multiplies a buffer by a power of its factors, if it has any.
void Emitter::rescale(BufferId buffer, float power) {
  const BufferSpec spec = definition_.program[buffer];
  std::string name = scaled_.contains(buffer.index) ? scaled_.at(buffer.index) : "";
  for (const ChannelSet& set : definition_.equalised) {
    if (set.layer == layer_ && std::ranges::count(set.buffers, spec.name) > 0) name = set.name;
  }
  if (name.empty()) return;
  flush_products();
  const WeightId factors = definition_.constant(name, spec.width, 1, {name, power});
  definition_.program.operations.emplace_back(Map::multiply(buffer, factors, buffer));
}

void Emitter::finish() {
  flush_products();
  for (std::size_t i = 0; i < hooks_.size(); ++i) {
    if (reached_[i]) continue;
    fail(ErrorCode::InvalidArgument,
         "this RWKV-{} model, with the layers 0 to {}, has no hook point {}{}. docs/hooks.md lists "
         "the points.",
         definition_.info.version, definition_.info.layers - 1, name_of(hooks_[i].point),
         hooks_[i].layer ? fmt::format(" in layer {}", *hooks_[i].layer) : "");
  }
}

}  // namespace godwit
