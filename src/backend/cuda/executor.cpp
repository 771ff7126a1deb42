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
      program_(lower(program, *context_)),
      weights_(std::move(weights)),
      stream_(context_->make_stream()),
      return_stream_(context_->make_stream()),
      slots_(*context_, stream_.get(), program_, capacity),
      readout_memory_(*context_, program_.vocabulary_size(), capacity.slots),
      workspace_(*context_),
      capture_stream_(context_->make_stream()) {
  dequant_scratch_ = context_->allocate_zeroed(dequant_scratch_bytes(program_));
  for (const BufferSpec& spec : program_.buffers) {
    buffers_.push_back(
        std::make_shared<Buffer>(*context_, capacity.rows(spec.rows), spec.width, spec.encoding));
  }
  megakernel_ = Megakernel::plan(bindings());
}

Bindings CudaExecutor::bindings() const {
  return {*context_,   program_,
          weights_,    buffers_,
          slots_,      workspace_.view(),
          slot_count_, {dequant_scratch_.get(), dequant_scratch_bytes(program_)}};
}

CudaExecutor::~CudaExecutor() { cudaStreamSynchronize(stream()); }

std::unique_ptr<StepJob> CudaExecutor::dispatch(const StepInfo& info) {
  return make_step_job(shared_from_this(), info);
}

CudaExecutor::Captured CudaExecutor::capture(const StepInfo& info, StepView step,
                                             const std::function<void(Queue)>& prologue) {
  const std::lock_guard lock(capturing_);
  context_->activate();
  // Rows of logits are large, so these grow on demand. Earlier jobs keep their smaller buffers.
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const BufferSpec& spec = program_.buffers[i];
    if (spec.rows == RowSet::Outputs && buffers_[i]->capacity() < info.output_rows) {
      buffers_[i] =
          std::make_shared<Buffer>(*context_, info.output_rows, spec.width, spec.encoding);
    }
  }

  const bool single = info.decode_rows == 1 && info.prefill_rows == 0;
  Captured captured{.buffers = buffers_};
  for (std::span<const Operation> rest = program_.operations;;) {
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

}  // namespace godwit::cuda
