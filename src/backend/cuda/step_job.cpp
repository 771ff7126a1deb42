#include "backend/cuda/step_job.hpp"

#include <algorithm>
#include <utility>

#include "backend/cuda/host_call.hpp"

namespace godwit::cuda {
namespace {

/// Byte offsets of a step's arrays, in pinned memory and in its copy on the device.
struct Layout {
  explicit Layout(const StepInfo& info)
      : runs(kRows + info.token_rows() * sizeof(StepRow)),
        outputs(runs + info.token_rows() * sizeof(std::int32_t)),
        end(round_up(outputs + info.output_rows * sizeof(std::int32_t), 16)) {}

  static constexpr std::size_t kRows = sizeof(StepCounts);
  std::size_t runs, outputs, end;
};

template <class T, class Memory>
T* at(const Memory& memory, std::size_t offset) {
  return reinterpret_cast<T*>(memory.get() + offset);
}

class CudaStepJob final : public StepJob {
 public:
  CudaStepJob(std::shared_ptr<CudaExecutor> executor, const StepInfo& info)
      : executor_(std::move(executor)),
        context_(executor_->context()),
        info_(info),
        layout_(info),
        host_(context_.allocate_pinned(layout_.end)),
        device_(context_.allocate_zeroed(layout_.end)),
        done_(context_.make_event()),
        readout_runner_(executor_->readout_memory()) {
    if (info.token_rows() == 0) return;
    const StepView step{at<StepCounts>(device_, 0), at<StepRow>(device_, Layout::kRows),
                        at<std::int32_t>(device_, layout_.runs),
                        at<std::int32_t>(device_, layout_.outputs)};
    captured_ = executor_->capture(info, step, [&](Queue queue) {
      import_step(queue, host_.get(), device_.get(), static_cast<int>(layout_.end));
    });
  }

  ~CudaStepJob() override { settle(); }

  void load(const Step& step) override {
    check(settle(), "run a step");
    readout_runner_.release();
    *at<StepCounts>(host_, 0) = {static_cast<int>(step.rows.size()), step.decode_rows,
                                 static_cast<int>(step.runs.size()),
                                 static_cast<int>(step.outputs.size())};
    StepRow* padding = std::ranges::copy(step.rows, rows()).out;
    std::fill(padding, rows() + info_.token_rows(), StepRow{});
    std::ranges::copy(step.runs, at<std::int32_t>(host_, layout_.runs));
    std::ranges::copy(step.outputs, at<std::int32_t>(host_, layout_.outputs));
    step_ = step;
  }

  void submit() override {
    context_.activate();
    unfinished_ = true;
    for (const std::int32_t first : step_.runs) executor_->slots().await(step_.rows[first].slot);
    if (!step_.embeddings.empty()) upload_embeddings();
    for (const auto& [graph, then] : captured_.stages) {
      check(cudaGraphLaunch(graph.get(), executor_->stream()), "run a step");
      if (then != nullptr)
        run_host_call(*then, executor_->program(), captured_.buffers, step_, executor_->stream());
    }
  }

  void finish(const Readout& readout) override {
    context_.activate();
    unfinished_ = true;
    for (const SampleRequest& request : readout.samples) executor_->slots().await(request.slot);
    const int outputs = step_.count(RowSet::Outputs);
    readout_runner_.start(executor_->stream(), readout,
                          outputs > 0 ? buffer(executor_->program().logits) : Rows{}, outputs,
                          readout.pools.empty() ? Rows{} : buffer(captured_.result),
                          executor_->slots().sampled());
    mark_done(executor_->stream());
    if (readout_runner_.has_scores()) {
      // A separate stream lets the next step overlap the transfer.
      cudaStream_t stream = executor_->return_stream();
      check(cudaStreamWaitEvent(stream, done_.get()), "read logits");
      readout_runner_.fetch_scores(stream);
      mark_done(stream);
    }
    unfinished_ = false;
  }

  StepResult back() override {
    check(cudaEventSynchronize(done_.get()), "run a step");
    return readout_runner_.take();
  }

  void back(Callback callback) override {
    context_.activate();
    callback_ = std::move(callback);
    cudaStream_t stream = executor_->return_stream();
    check(cudaStreamWaitEvent(stream, done_.get()), "order a read-back");
    // Unlike cudaLaunchHostFunc, this callback also runs after a device error.
    check(cudaStreamAddCallback(stream, deliver, this, 0), "order a read-back");
    mark_done(stream);
  }

 private:
  static void deliver(cudaStream_t /*stream*/, cudaError_t status, void* self) noexcept {
    auto& job = *static_cast<CudaStepJob*>(self);
    StepResult result;
    std::exception_ptr failure;
    try {
      check(status, "run a step");
      result = job.readout_runner_.take();
    } catch (...) {
      failure = std::current_exception();
    }
    job.callback_(std::move(result), failure);
  }

  [[nodiscard]] StepRow* rows() const { return at<StepRow>(host_, Layout::kRows); }
  [[nodiscard]] const Rows& buffer(BufferId id) const {
    return captured_.buffers[id.index]->rows();
  }

  void mark_done(cudaStream_t stream) { check(cudaEventRecord(done_.get(), stream), "run a step"); }
  /// Waits until the device has finished with this job's memory, even if its last use threw.
  cudaError_t settle() {
    if (std::exchange(unfinished_, false)) cudaStreamSynchronize(executor_->stream());
    return cudaEventSynchronize(done_.get());
  }

  /// Copies supplied embeddings into the rows that Embed would write, range by range.
  void upload_embeddings() const {
    const Rows& to = buffer(executor_->program().embedding);
    const auto embedded = [](const StepRow& row) { return row.token == StepRow::kEmbedded; };
    const StepRow* end = rows() + info_.token_rows();
    const float* from = step_.embeddings.data();
    for (const StepRow* first = rows(); (first = std::find_if(first, end, embedded)) != end;) {
      const std::ptrdiff_t count = std::find_if_not(first, end, embedded) - first;
      check(cudaMemcpy2DAsync(static_cast<float*>(to.data) + (first - rows()) * to.stride,
                              to.stride * sizeof(float), from, to.width * sizeof(float),
                              to.width * sizeof(float), count, cudaMemcpyHostToDevice,
                              executor_->stream()),
            "upload embeddings");
      from += count * to.width;
      first += count;
    }
  }

  std::shared_ptr<CudaExecutor> executor_;
  const Context& context_;
  StepInfo info_;
  Layout layout_;
  PinnedMemory host_;
  DeviceMemory device_;
  Event done_;
  ReadoutRunner readout_runner_;
  CudaExecutor::Captured captured_;
  Step step_;
  bool unfinished_ = false;
  Callback callback_;
};

}  // namespace

std::unique_ptr<StepJob> make_step_job(std::shared_ptr<CudaExecutor> executor,
                                       const StepInfo& info) {
  return std::make_unique<CudaStepJob>(std::move(executor), info);
}

}  // namespace godwit::cuda
