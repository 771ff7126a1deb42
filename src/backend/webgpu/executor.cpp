#include "backend/webgpu/executor.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/webgpu/step_job.hpp"
#include "godwit/error.hpp"

namespace godwit::webgpu {
namespace {

// As in shaders/main.wgsl.
using StepCounts = std::array<std::int32_t, 3>;
struct StepEntry {
  std::int32_t token = 0, slot = 0, position = 0, length = 0;
  std::int32_t run_start = 0, output_source = 0;
};

}  // namespace

WebGpuExecutor::WebGpuExecutor(std::shared_ptr<Context> context, const Program& program,
                               Weights weights, const Capacity& capacity)
    : context_(std::move(context)),
      capacity_(capacity),
      program_(lower(program)),
      weights_(std::move(weights)),
      slots_(*context_, program_, capacity),
      readout_runner_(*context_, program_.vocabulary_size(), slots_.sampled()),
      step_(gpu().allocate(sizeof(StepCounts) + capacity.token_rows() * sizeof(StepEntry))),
      largest_{capacity.on_demand ? 1 : capacity.token_rows(), kRowsAtOnce, capacity.slots},
      buffers_(program_.buffers.size()) {
  allocate({RowSet::Tokens, RowSet::Slots}, largest_);
  allocate({RowSet::Outputs}, largest_);
}

void WebGpuExecutor::allocate(std::initializer_list<RowSet> sets, const StepShape& shape) {
  std::vector<Rows> buffers = buffers_;
  std::vector<Rows*> block;
  std::uint64_t used = 0;
  const auto close_block = [&] {
    const Range memory = used > 0 ? gpu().allocate(std::exchange(used, 0)) : Range{};
    for (Rows* rows : std::exchange(block, {})) rows->buffer = memory;
  };
  for (std::size_t n = 0; n < buffers.size(); ++n) {
    const BufferSpec& spec = program_.buffers[n];
    if (std::ranges::count(sets, spec.rows) == 0) continue;
    const std::uint64_t stride = stride_of(spec.width);
    const std::uint64_t bytes = stride * round_up(shape.rows(spec.rows), kRowsAtOnce);
    context_->check_binding(bytes, "the rows of " + spec.name);
    if (used + bytes > context_->limits().binding_bytes) close_block();
    buffers[n] = {{}, used, stride};
    block.push_back(&buffers[n]);
    used += bytes;
  }
  close_block();
  buffers_ = std::move(buffers);
}

StepShape WebGpuExecutor::shape_of(const StepInfo& info) const {
  return {info.token_rows(), info.output_rows,
          std::min(capacity_.slots, info.decode_rows + info.prefill_rows / 2)};
}

StepShape WebGpuExecutor::room_for(const StepInfo& info) const {
  const auto tokens = static_cast<int>(std::bit_ceil(static_cast<unsigned>(info.token_rows())));
  return {std::min(tokens, capacity_.token_rows()), std::max(info.output_rows, kRowsAtOnce),
          capacity_.slots};
}

void WebGpuExecutor::drop_recordings() {
  for (const auto& [key, known] : std::exchange(recordings_, {})) {
    if (const std::shared_ptr<Recording> recording = known.lock()) *recording = {};
  }
  readout_runner_.forget_buffers();
}

void WebGpuExecutor::resize(const StepShape& shape) {
  if (shape == largest_) return;
  drop_recordings();
  if (shape.tokens != largest_.tokens) allocate({RowSet::Tokens, RowSet::Slots}, shape);
  largest_.tokens = shape.tokens;
  if (shape.outputs != largest_.outputs) allocate({RowSet::Outputs}, shape);
  largest_.outputs = shape.outputs;
}

void WebGpuExecutor::commit(int slot) {
  const std::lock_guard lock(recording_);
  if (slots_.moves_banks(slot)) drop_recordings();
  slots_.commit(slot);
}

void WebGpuExecutor::reserve(const StepInfo& info) {
  const StepShape wanted = room_for(info);
  if (wanted.tokens <= largest_.tokens && wanted.outputs <= largest_.outputs) return;
  const std::lock_guard lock(recording_);
  resize({std::max(wanted.tokens, largest_.tokens), std::max(wanted.outputs, largest_.outputs),
          wanted.runs});
}

void WebGpuExecutor::release(std::span<const int> slots, const StepInfo& kept) {
  const std::lock_guard lock(recording_);
  drop_recordings();
  scratch_ = {};
  const StepShape wanted = room_for(kept);
  try {
    slots_.release(slots);
    resize({std::min(wanted.tokens, largest_.tokens), std::min(wanted.outputs, largest_.outputs),
            wanted.runs});
  } catch (const Error& error) {
    // Without room for the smaller copy, the larger one stays.
    if (error.code() != ErrorCode::OutOfMemory) throw;
  }
  std::ignore = Download(gpu(), {step_.part(0, sizeof(StepCounts))}).bytes();
}

std::uint64_t WebGpuExecutor::committed_bytes() const {
  std::uint64_t bytes = slots_.held_bytes();
  for (const BufferSpec& spec : program_.buffers)
    bytes += stride_of(spec.width) * largest_.rows(spec.rows);
  return bytes;
}

std::unique_ptr<StepJob> WebGpuExecutor::dispatch(const StepInfo& info) {
  return make_step_job(shared_from_this(), info);
}

std::shared_ptr<const Recording> WebGpuExecutor::recording(const StepInfo& info) {
  const std::lock_guard lock(recording_);
  const StepShape shape = shape_of(info);
  if (auto known = recordings_[{shape, info.pass}].lock()) return known;
  // A job may be prepared before its size is reserved.
  if (capacity_.on_demand && (shape.tokens > largest_.tokens || shape.outputs > largest_.outputs))
    return std::make_shared<Recording>();

  // Rows of logits are large, so these grow on demand. Earlier recordings keep smaller buffers.
  if (shape.outputs > largest_.outputs) {
    allocate({RowSet::Outputs}, shape);
    largest_.outputs = shape.outputs;
  }

  const PassProgram& pass = passes_[info.pass];
  auto made = std::make_shared<Recording>(Recording{.buffers = buffers_, .result = pass.result});
  const Bindings bindings{*context_, program_, weights_, buffers_, slots_, step_, scratch_, shape};
  std::vector<KernelCall> calls;
  const auto close_stage = [&](const HostCall* then) {
    made->stages.push_back({prepare(*context_, std::exchange(calls, {})), then});
    made->stages.back().commands->recurring = true;
  };
  if (shape.tokens > 0) {
    for (const Operation& operation : pass.operations) {
      const auto* host_call = std::get_if<HostCall>(&operation);
      host_call != nullptr ? close_stage(host_call) : record(bindings, operation, calls);
    }
    close_stage(nullptr);
  }
  recordings_[{shape, info.pass}] = made;
  return made;
}

void WebGpuExecutor::describe(const Step& step) {
  std::vector<StepEntry> entries(step.rows.size());
  for (std::size_t n = 0; n < entries.size(); ++n) {
    const StepRow& row = step.rows[n];
    entries[n] = {row.token, row.slot, row.position, row.length};
  }
  for (std::size_t n = 0; n < step.runs.size(); ++n) entries[n].run_start = step.runs[n];
  for (std::size_t n = 0; n < step.outputs.size(); ++n) entries[n].output_source = step.outputs[n];

  const StepCounts counts{step.count(RowSet::Tokens), step.count(RowSet::Outputs),
                          step.count(RowSet::Slots)};
  std::vector<std::byte> bytes = bytes_of(entries);
  const auto header = std::as_bytes(std::span(counts));
  bytes.insert(bytes.begin(), header.begin(), header.end());
  gpu().write(step_, std::move(bytes));
}

}  // namespace godwit::webgpu
