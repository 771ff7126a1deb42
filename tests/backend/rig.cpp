#include "backend/rig.hpp"

#include <algorithm>

namespace godwit::test {

Rig::Rig(std::shared_ptr<Device> device, int width) : model_{.device = std::move(device)} {
  model_.definition.program.embedding = buffer(width);
  emit(Embed{weight(WeightUse::Table, kTokens, Values(std::size_t{kTokens} * width)), input()});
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
  return store(spec, encoding == Encoding::F16 ? std::as_bytes(std::span(halves))
                                               : std::as_bytes(std::span(values)));
}

WeightId Rig::quantised(WeightUse use, int rows, int columns, Encoding encoding, Values& values,
                        bool sparse_inputs) {
  const QuantLayout& quant = quant_layout_of(encoding);
  const std::int64_t stride = row_bytes(encoding, columns);
  std::vector<std::byte> bytes(rows * stride);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_.next());
  const float unit = quant.group > 0 ? 1.0F / 128 : 1;
  const float level = quant.book != nullptr ? 128 : static_cast<float>(1 << quant.bits);
  values.resize(std::int64_t{rows} * columns);
  for (std::int64_t row = 0; row < rows; ++row) {
    QuantisedRowWriter writer(encoding, columns, &bytes[row * stride]);
    for (int block = 0; block < ceil_div(columns, quant.block); ++block) {
      const Values pair = noise(2);
      writer.set_block(block, to_half(pair[0] * unit / level), to_half(pair[1] * unit / 2));
    }
    decode_row(encoding, &bytes[row * stride], std::span(values).subspan(row * columns, columns));
  }
  return store({"quantised", use, rows, columns, encoding, sparse_inputs}, bytes);
}

WeightId Rig::store(const WeightSpec& spec, std::span<const std::byte> rows) {
  const std::shared_ptr<Weight> stored = model_.device->allocate(spec);
  stored->write(0, rows);
  model_.weights.push_back(stored);
  return model_.definition.program.add(spec);
}

StateId Rig::state(int width, int head_size, Encoding encoding) {
  return model_.definition.program.add(StateSpec{"state", 0, width, head_size, 0, encoding});
}

const LoadedModel& Rig::finish(BufferId result) {
  model_.definition.program.tokens = program()[result].width;
  model_.definition.program.logits =
      model_.definition.program.buffer({"result", program()[result].width, RowSet::Outputs});
  emit(SelectOutputs{result, program().logits});
  return model_;
}

SlotInput Rig::sequence(int slot, std::span<const float> rows) const {
  SlotInput result{.slot = slot, .outputs = Outputs::Full};
  const int width = program()[input()].width;
  for (auto row = rows.begin(); row != rows.end(); row += width) {
    result.tokens.emplace_back(std::make_shared<const Values>(row, row + width));
  }
  return result;
}

Values Rig::run(BufferId result, const Values& rows, int chunk_size) {
  Runtime runtime(finish(result), {1, chunk_size});
  return run_all(runtime, {{sequence(0, rows)}}).front();
}

}  // namespace godwit::test
