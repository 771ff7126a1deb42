#include "runtime/state.hpp"

#include <map>

namespace godwit {

std::vector<NamedTensor> state_tensors(const Program& program, const State& state) {
  struct Stack {
    Shape shape;
    std::vector<float> values;
  };
  std::map<std::string, Stack> stacks;
  auto next = state.begin();
  for (const StateSpec& part : program.states) {
    const int size = part.head_size;
    Stack& stack = stacks[part.name];
    if (stack.shape.empty())
      stack.shape = size > 0 ? Shape{0, part.width / size, size, size} : Shape{0, part.width};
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

}  // namespace godwit
