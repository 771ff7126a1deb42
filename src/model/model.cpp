#include "model/model.hpp"

#include "base/error.hpp"
#include "graph/compose.hpp"
#include "model/encoder.hpp"

namespace godwit {
namespace {

void check_fit(const Checkpoint& checkpoint, const Program& program, const Device& device,
               const LoadOptions& options) {
  const MemoryNeed need = memory_need(program, options.capacity);
  const std::uint64_t available = device.available_memory();
  if (need.total() <= available) return;

  std::string remedy = "Use a smaller model, or free some memory.";
  if (device.info().kind != DeviceKind::Cpu) remedy = "Use a smaller model, or --device cpu.";
  if (need.weights + need.slots / options.capacity.slots < available) {
    remedy = "Use a smaller batch or --token-chunk-size.";
  }
  if (options.precision == Precision::Fp32) {
    const Program halved =
        define_model(checkpoint, {Precision::Fp16, options.quantisation}).program;
    const std::uint64_t total = memory_need(halved, options.capacity).total();
    if (total <= available)
      remedy = fmt::format("With --precision fp16 it needs {}.", format_bytes(total));
  }
  fail(ErrorCode::OutOfMemory,
       "{} does not fit on {}: it needs {} ({} of weights, {} of state, {} of buffers), and {} is "
       "free. {}",
       checkpoint.name(), device.info().id, format_bytes(need.total()), format_bytes(need.weights),
       format_bytes(need.slots), format_bytes(need.buffers), format_bytes(available), remedy);
}

}  // namespace

MemoryNeed memory_need(const Program& program, const Capacity& capacity) {
  MemoryNeed need;
  need.weights = program.weight_bytes();
  need.slots = program.state_size() * sizeof(float) * capacity.slots;
  // The composed form has the most buffers; a logits row for each slot is what generating takes.
  for (const BufferSpec& buffer :
       compose(program, [](const Operation&) { return false; }).buffers) {
    const int rows =
        buffer.rows == RowSet::Tokens ? capacity.token_rows() : padded_rows(capacity.slots);
    need.buffers += sizeof(float) * buffer.width * rows;
  }
  return need;
}

Model load_model(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
                 const LoadOptions& options) {
  Model model{define_model(checkpoint, {options.precision, options.quantisation}),
              std::move(device)};
  const Program& program = model.definition.program;
  check_fit(checkpoint, program, *model.device, options);
  model.initial_state = carried_state(checkpoint, program);

  WeightEncoder encoder(checkpoint, options.threads);
  const std::uint64_t total = program.weight_bytes();
  std::uint64_t done = 0;
  for (std::size_t i = 0; i < program.weights.size(); ++i) {
    std::shared_ptr<Weight> weight = model.device->allocate(program.weights[i]);
    encoder.encode(model.definition.sources[i], program.weights[i],
                   [&](int first_row, std::span<const std::byte> rows) {
                     weight->write(first_row, rows);
                     if (options.progress) options.progress(done += rows.size(), total);
                   });
    model.weights.push_back(std::move(weight));
  }
  return model;
}

}  // namespace godwit
