#include "backend/cuda/executor.hpp"

#include <algorithm>

#include "backend/cuda/lowering.hpp"
#include "backend/cuda/quantised_matmul.hpp"
#include "backend/cuda/step_job.hpp"

namespace godwit::cuda {

CudaExecutor::CudaExecutor(std::shared_ptr<const Context> context, const Program& program,
                           Weights weights, const Capacity& capacity)
    : context_(std::move(context)),
      slot_count_(capacity.slots),
      paged_(capacity.on_demand),
      program_(lower(program, *context_)),
      weights_(std::move(weights)),
      stream_(context_->make_stream()),
      return_stream_(context_->make_stream()),
      slots_(*context_, stream_.get(), program_, capacity),
      readout_memory_(*context_, program_.vocabulary_size(), capacity.slots),
      workspace_(*context_),
      capture_stream_(context_->make_stream()) {
  dequant_scratch_ = context_->allocate_zeroed(dequant_scratch_bytes(program_));
  for (BufferId id{0}; id.index < std::ssize(program_.buffers); ++id.index) {
    const BufferSpec& spec = program_[id];
    const RowSet most = paged_ && spec.rows == RowSet::Outputs ? RowSet::Tokens : spec.rows;
    buffers_.push_back(std::make_shared<Buffer>(
        *context_, input_parts_.room(id, capacity.rows(most)), spec.width, spec.encoding, paged_));
  }
  megakernel_ = Megakernel::plan(bindings(), passes_[{}].operations);
}

Bindings CudaExecutor::bindings() const {
  return {
      *context_,         program_,     weights_,
      buffers_,          input_parts_, slots_,
      workspace_.view(), slot_count_,  {dequant_scratch_.get(), dequant_scratch_bytes(program_)}};
}

CudaExecutor::~CudaExecutor() { cudaStreamSynchronize(stream()); }

std::unique_ptr<StepJob> CudaExecutor::dispatch(const StepInfo& info) {
  return make_step_job(shared_from_this(), info);
}

CudaExecutor::Captured CudaExecutor::capture(const StepInfo& info, StepView step,
                                             const std::function<void(Queue)>& prologue) {
  const std::lock_guard lock(capturing_);
  context_->activate();
  context_->require_room_for_kernels();
  // Rows of logits are large, so these grow on demand. Earlier jobs keep their smaller buffers.
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const BufferSpec& spec = program_.buffers[i];
    if (spec.rows == RowSet::Outputs && buffers_[i]->capacity() < info.output_rows) {
      buffers_[i] =
          std::make_shared<Buffer>(*context_, info.output_rows, spec.width, spec.encoding);
    }
  }

  const bool single = info.decode_rows == 1 && info.prefill_rows == 0 && info.pass == Pass{};
  const PassProgram& pass = passes_[info.pass];
  Captured captured{.buffers = buffers_, .result = pass.result};
  for (std::span<const Operation> rest = pass.operations;;) {
    const auto call = std::ranges::find_if(
        rest, [](const Operation& op) { return std::holds_alternative<HostCall>(op); });
    GraphExec graph = record([&](Queue queue) {
      if (captured.stages.empty()) prologue(queue);
      std::span<const Operation> stage{rest.begin(), call};
      // No HostCall follows the megakernel's operations.
      if (single && megakernel_ && call == rest.end()) {
        const std::span<const Operation> layers = megakernel_->operations();
        record_forward(bindings(), queue, info, step, {stage.data(), layers.data()});
        megakernel_->launch(queue.stream, step);
        stage = stage.subspan(layers.data() + layers.size() - stage.data());
      }
      record_forward(bindings(), queue, info, step, stage);
    });
    captured.stages.push_back(
        {std::move(graph), call == rest.end() ? nullptr : &std::get<HostCall>(*call)});
    if (call == rest.end()) return captured;
    rest = {call + 1, rest.end()};
  }
}

GraphExec CudaExecutor::record(const std::function<void(Queue)>& launch_all) const {
  const Queue queue{capture_stream_.get(), can_overlap(program_, *context_)};
  check(cudaStreamBeginCapture(queue.stream, cudaStreamCaptureModeThreadLocal), "record a step");
  std::exception_ptr failure;
  try {
    launch_all(queue);
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t recorded = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(queue.stream, &recorded);
  const Graph graph(recorded);
  if (failure) std::rethrow_exception(failure);
  check(ended, "record a step");

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph.get(), 0), "prepare a step");
  return GraphExec(executable);
}

void CudaExecutor::clear(int slot) {
  context_->activate();
  slots_.clear(slot);
}

void CudaExecutor::load(int slot, std::span<const float> state) {
  context_->activate();
  slots_.load(slot, state);
}

void CudaExecutor::read(int slot, std::span<float> state) {
  context_->activate();
  slots_.read(slot, state);
}

LaterState CudaExecutor::read_later(int slot, std::size_t size) {
  context_->activate();
  return slots_.read_later(slot, size);
}

void CudaExecutor::copy(int from, int to) {
  context_->activate();
  slots_.copy(from, to);
}

void CudaExecutor::commit(int slot) {
  context_->activate();
  slots_.commit(slot);
}

int CudaExecutor::rows_for(const StepInfo& info, std::size_t buffer) const {
  constexpr int kTallestTile = 256;
  const bool outputs = program_.buffers[buffer].rows == RowSet::Outputs;
  const int rows =
      input_parts_.room({static_cast<int>(buffer)}, outputs ? info.output_rows : info.token_rows());
  return std::min(round_up(rows, kTallestTile), buffers_[buffer]->capacity());
}

void CudaExecutor::reserve(const StepInfo& info) {
  for (std::size_t i = 0; paged_ && i < buffers_.size(); ++i) {
    if (rows_for(info, i) <= buffers_[i]->held_rows()) continue;
    context_->activate();
    buffers_[i]->resize(rows_for(info, i));
  }
}

void CudaExecutor::release(std::span<const int> slots, const StepInfo& kept) {
  if (!paged_) return;
  context_->activate();
  check(cudaStreamSynchronize(stream()), "run a step");
  slots_.release(slots);
  for (std::size_t i = 0; i < buffers_.size(); ++i)
    buffers_[i]->resize(std::min(rows_for(kept, i), buffers_[i]->held_rows()));
}

std::uint64_t CudaExecutor::committed_bytes() const {
  if (!paged_) return 0;
  std::uint64_t bytes = slots_.held_bytes();
  for (const std::shared_ptr<Buffer>& buffer : buffers_) bytes += buffer->held_bytes();
  return bytes;
}

}  // namespace godwit::cuda
