#include "model/initial_state.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace godwit {

State blank_state(const Program& program) {
  State state;
  state.reserve(program.state_size());
  for (const StateSpec& part : program.states) state.insert(state.end(), part.size(), part.initial);
  return state;
}

Shape shape_of(const StateSpec& part) {
  const int size = part.head_size;
  return size > 0 ? Shape{part.width / size, size, size} : Shape{part.width};
}

std::string carrier_of(const StateSpec& part) {
  // Trainers do not tune RWKV-4's parts, so those names are Godwit's.
  std::string name = "att." + part.name + "_state";
  if (part.name == "wkv") name = "att.time_state";
  if (part.name == "att_shift") name = "att.ts_state";
  if (part.name == "ffn_shift") name = "ffn.ts_state";
  return fmt::format("blocks.{}.{}", part.layer, name);
}

State carried_state(const Checkpoint& checkpoint, const Program& program) {
  State state;
  std::int64_t end = 0;
  for (const StateSpec& part : program.states) {
    end += part.size();
    const std::string name = carrier_of(part);
    if (!checkpoint.has(name)) continue;
    const Checkpoint::Tensor& tensor = checkpoint.at(name);
    const bool matrices = part.head_size > 0;
    if (matrices ? tensor.shape != shape_of(part) : element_count(tensor.shape) != part.width) {
      fail(ErrorCode::BadFormat,
           "{}: {} has the shape {}, but the model needs {}. Use a state made for this model.",
           checkpoint.name(), name, to_string(tensor.shape), to_string(shape_of(part)));
    }
    if (state.empty()) state = blank_state(program);
    const std::span values = std::span(state).subspan(end - part.size(), part.size());
    (matrices ? tensor.open().transposed() : tensor.open()).read(0, values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail(ErrorCode::BadFormat, "{} is damaged: {} holds NaN or infinity. Make it again.",
           checkpoint.name(), name);
    }
  }
  return state;
}

Checkpoint with_initial_state(const Checkpoint& checkpoint, const Program& program,
                              const State& state) {
  Checkpoint::Tensors tensors = checkpoint.tensors();
  auto next = state.begin();
  for (const StateSpec& part : program.states) {
    std::vector<float> values(next, next + part.size());
    next += part.size();
    tensors.erase(carrier_of(part));
    // Leaving out blank vectors keeps a tuned state in the form that other engines know.
    if (part.head_size == 0 && std::ranges::count(values, part.initial) == part.size()) continue;
    TensorView view =
        TensorView::contiguous(DType::F32, shape_of(part), Bytes::own(std::move(values)));
    if (part.head_size > 0) view = view.transposed();
    tensors[carrier_of(part)] = {view.shape, [view] { return TensorView(view); }};
  }
  return checkpoint.adapted(std::move(tensors));
}

}  // namespace godwit
