#include "backend/rig.hpp"

#include <algorithm>

namespace godwit::test {

Rig::Rig(std::shared_ptr<Device> device, int width) : model_{.device = std::move(device)} {
  model_.definition.program.embedding = buffer(width);
  emit(Embed{weight(WeightUse::Table, 1, Values(width)), input()});
}

Values Rig::noise(int count) {
  Values values(count);
  for (float& value : values) value = to_float(to_half(2 * random_.uniform() - 1));
  return values;
}

BufferId Rig::buffer(int width, Encoding encoding) {
  return model_.definition.program.buffer(
      {std::to_string(program().buffers.size()), width, RowSet::Tokens, encoding});
}

WeightId Rig::weight(WeightUse use, int rows, const Values& values, Encoding encoding) {
  const WeightSpec spec{"weight", use, rows, static_cast<int>(values.size()) / rows, encoding};
  std::vector<Half> halves(values.size());
  std::ranges::transform(values, halves.begin(), to_half);
  const std::shared_ptr<Weight> stored = model_.device->allocate(spec);
  stored->write(0, encoding == Encoding::F16 ? std::as_bytes(std::span(halves))
                                             : std::as_bytes(std::span(values)));
  model_.weights.push_back(stored);
  return model_.definition.program.add(spec);
}

StateId Rig::state(int width, int head_size) {
  return model_.definition.program.add(StateSpec{"state", 0, width, head_size});
}

const Model& Rig::finish(BufferId result) {
  model_.definition.program.logits =
      model_.definition.program.buffer({"result", program()[result].width, RowSet::Outputs});
  emit(SelectOutputs{result, program().logits});
  return model_;
}

Sequence Rig::sequence(int slot, std::span<const float> rows) const {
  Sequence result{.slot = slot, .outputs = Outputs::Full};
  const int width = program()[input()].width;
  for (auto row = rows.begin(); row != rows.end(); row += width) {
    result.tokens.emplace_back(std::make_shared<const Values>(row, row + width));
  }
  return result;
}

Values Rig::run(BufferId result, const Values& rows, int chunk_size) {
  SimpleRuntime runtime(finish(result), {1, chunk_size});
  return run_all(runtime, {{sequence(0, rows)}}).front();
}

}  // namespace godwit::test
