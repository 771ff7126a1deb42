#include "runtime/state.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "model/saved_model.hpp"
#include "model/unwrap.hpp"

namespace godwit {
namespace {

constexpr const char* kWeightsKey = "godwit.weights";

[[noreturn]] void refuse(const TensorFile& file, const std::string& reason) {
  fail(ErrorCode::InvalidArgument,
       "{} is a state of another model: {}. Use it with the model that it was made with.",
       file.source->name(), reason);
}

State read_saved(const TensorFile& file, const Program& program, const Fingerprint& fingerprint) {
  const OwnFile own(file, kStateFormat);
  State state = blank_state(program);
  for (const NamedTensor& expected : state_tensors(program, state)) {
    const auto found = file.tensors.find(expected.name);
    if (found == file.tensors.end()) refuse(file, "it lacks " + expected.name);
    if (found->second.shape != expected.view.shape) {
      refuse(file, fmt::format("its {} has the shape {}, but this model's has {}", expected.name,
                               to_string(found->second.shape), to_string(expected.view.shape)));
    }
  }
  const Fingerprint saved(own.metadata(kWeightsKey), file.text(kSavedFingerprintKey),
                          file.source->name());
  if (const auto difference = saved.difference_from(fingerprint)) refuse(file, *difference);
  std::span<float> rest = state;
  for (const StateSpec& part : program.states) {
    own.view("state." + part.name).read(part.layer * part.size(), rest.first(part.size()));
    if (!all_finite(rest.first(part.size()))) {
      fail(ErrorCode::BadFormat, "{} is damaged: state.{} holds NaN or infinity. Make it again.",
           file.source->name(), part.name);
    }
    rest = rest.subspan(part.size());
  }
  return state;
}

/// Other tensors are ignored, since some trainers save the state within the whole model.
State read_tuned(const TensorFile& file, const Program& program) {
  Unwrapped network = unwrap(std::span(&file, 1));
  std::erase_if(network.files[0].tensors,
                [](const auto& tensor) { return !tensor.first.ends_with("_state"); });
  const Checkpoint tuned = read_unwrapped(file.source->name(), network);
  Shape stacked{0};
  for (const auto& [name, tensor] : tuned.tensors()) {
    if (name.ends_with(".time_state") && stacked[0]++ == 0)
      stacked.insert(stacked.end(), tensor.shape.begin(), tensor.shape.end());
  }
  if (stacked[0] == 0) {
    fail(ErrorCode::BadFormat,
         "{} is not a state: it has no tensor blocks.0.att.time_state. Give a tuned state, or one "
         "that --save-state wrote.",
         file.source->name());
  }
  const std::vector<NamedTensor> parts = state_tensors(program, blank_state(program));
  const auto wkv = std::ranges::find(parts, "state.wkv", &NamedTensor::name);
  if (wkv == parts.end()) refuse(file, "it is for RWKV-5 or later, and this is an RWKV-4");
  if (stacked != wkv->view.shape) {
    refuse(file, fmt::format("its layers, heads and head sizes are {}, but this model's are {}",
                             to_string(stacked), to_string(wkv->view.shape)));
  }
  for (const auto& [name, tensor] : tuned.tensors()) {
    if (std::ranges::find(program.states, name, carrier_of) == program.states.end())
      refuse(file, fmt::format("it has {}, which this model has no place for", quote(name)));
  }
  tuned.verify();
  return carried_state(tuned, program);
}

}  // namespace

bool all_finite(std::span<const float> values) {
  // Without an early exit the loop vectorises, and a state has millions of values.
  unsigned bad = 0;
  for (const float value : values) bad |= std::isfinite(value) ? 0 : 1;
  return bad == 0;
}

std::vector<NamedTensor> state_tensors(const Program& program, const State& state) {
  struct Stack {
    Shape shape;
    std::vector<float> values;
  };
  std::map<std::string, Stack> stacks;
  auto next = state.begin();
  for (const StateSpec& part : program.states) {
    Stack& stack = stacks[part.name];
    if (stack.shape.empty()) {
      stack.shape = shape_of(part);
      stack.shape.insert(stack.shape.begin(), 0);
    }
    ++stack.shape[0];
    stack.values.insert(stack.values.end(), next, next + part.size());
    next += part.size();
  }

  std::vector<NamedTensor> tensors;
  tensors.reserve(stacks.size());
  for (auto& [name, stack] : stacks) {
    tensors.push_back(
        {"state." + name,
         TensorView::contiguous(DType::F32, stack.shape, Bytes::own(std::move(stack.values)))});
  }
  return tensors;
}

void save_state(const std::filesystem::path& path, const Program& program,
                const Fingerprint& fingerprint, const State& state, StateExtras extras) {
  if (!all_finite(state)) {
    fail(ErrorCode::Numeric,
         "cannot save {}: the state holds NaN or infinity. Try --precision fp32.", path.string());
  }
  for (NamedTensor& part : state_tensors(program, state)) extras.tensors.push_back(std::move(part));
  extras.metadata[kWeightsKey] = fingerprint.vectors();
  extras.metadata[kSavedFingerprintKey] = fingerprint.samples();
  write_own_file(path, kStateFormat, streamed(extras.tensors), std::move(extras.metadata));
}

State read_state(const TensorFile& file, const Program& program, const Fingerprint& fingerprint) {
  return own_kind(file) ? read_saved(file, program, fingerprint) : read_tuned(file, program);
}

}  // namespace godwit
