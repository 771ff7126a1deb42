#include "backend/cuda/job.hpp"

#include <algorithm>
#include <utility>

#include "backend/cuda/host_call.hpp"
#include "backend/cuda/kernels/sample.hpp"

namespace godwit::cuda {
namespace {

/// Where the parts of a job's memory start. The step comes first, and has a copy on the device.
struct Layout {
  explicit Layout(const StepInfo& info)
      : runs(kRows + info.token_rows() * sizeof(StepRow)),
        outputs(runs + info.token_rows() * sizeof(std::int32_t)),
        draws(round_up(outputs + info.output_rows * sizeof(std::int32_t), 16)),
        tokens(draws + info.output_rows * sizeof(Draw)),
        end(tokens + info.output_rows * sizeof(TokenId)) {}

  static constexpr std::size_t kRows = sizeof(StepCounts);
  std::size_t runs, outputs, draws, tokens, end;
};

template <class T, class Memory>
T* at(const Memory& memory, std::size_t offset) {
  return reinterpret_cast<T*>(memory.get() + offset);
}

class CudaJob final : public Job {
 public:
  CudaJob(std::shared_ptr<CudaExecutor> executor, const StepInfo& info)
      : executor_(std::move(executor)),
        context_(executor_->context()),
        info_(info),
        layout_(info),
        host_(context_.allocate_pinned(layout_.end)),
        device_(context_.allocate_zeroed(layout_.draws)),
        done_(context_.make_event()) {
    const StepView step{at<StepCounts>(device_, 0), at<StepRow>(device_, Layout::kRows),
                        at<std::int32_t>(device_, layout_.runs),
                        at<std::int32_t>(device_, layout_.outputs)};
    captured_ = executor_->capture(info, step, [&](Queue queue) {
      import_step(queue, host_.get(), device_.get(), static_cast<int>(layout_.draws));
    });
  }

  ~CudaJob() override { settle(); }

  void load(const Step& step) override {
    check(settle(), "run a step");
    release_staging();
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
    if (!step_.embeddings.empty()) upload_embeddings();
    for (const auto& [graph, then] : captured_.stages) {
      check(cudaGraphLaunch(graph.get(), executor_->stream()), "run a step");
      if (then != nullptr)
        run_host_call(*then, executor_->program(), captured_.buffers, step_, executor_->stream());
    }
  }

  void finish(std::span<const Draw> draws, Scores scores) override {
    context_.activate();
    draw_count_ = static_cast<int>(draws.size());
    std::ranges::copy(draws, at<Draw>(host_, layout_.draws));
    sample({executor_->stream()}, logits(), at<Draw>(host_, layout_.draws), draw_count_,
           executor_->slots().sampled(), at<TokenId>(host_, layout_.tokens));
    const int outputs = scores == Scores::None ? 0 : step_.count(RowSet::Outputs);
    score_count_ = std::int64_t{outputs} * logits().width;
    if (outputs > 0) {
      return_scores(outputs, scores);
    } else {
      mark_done(executor_->stream());
    }
    unfinished_ = false;
  }

  JobOutput back() override {
    wait();
    JobOutput result = output();
    release_staging();
    return result;
  }

  void back(Callback callback) override {
    context_.activate();
    callback_ = std::move(callback);
    cudaStream_t stream = executor_->return_stream();
    check(cudaStreamWaitEvent(stream, done_.get()), "order a read-back");
    // Unlike a host function, this kind of callback also runs after the device has failed.
    check(cudaStreamAddCallback(stream, deliver, this, 0), "order a read-back");
    mark_done(stream);
  }

 private:
  static void deliver(cudaStream_t /*stream*/, cudaError_t status, void* self) noexcept {
    auto& job = *static_cast<CudaJob*>(self);
    JobOutput result;
    std::exception_ptr failure;
    try {
      check(status, "run a step");
      result = job.output();
    } catch (...) {
      failure = std::current_exception();
    }
    job.callback_(std::move(result), failure);
  }

  [[nodiscard]] StepRow* rows() const { return at<StepRow>(host_, Layout::kRows); }
  [[nodiscard]] const Rows& buffer(BufferId id) const {
    return captured_.buffers[id.index]->rows();
  }
  [[nodiscard]] const Rows& logits() const { return buffer(executor_->program().logits); }

  void mark_done(cudaStream_t stream) { check(cudaEventRecord(done_.get(), stream), "run a step"); }
  /// Waits until the device has let go of this job's memory, also after a use that threw.
  cudaError_t settle() {
    if (std::exchange(unfinished_, false)) cudaStreamSynchronize(executor_->stream());
    return cudaEventSynchronize(done_.get());
  }
  void wait() const { check(cudaEventSynchronize(done_.get()), "run a step"); }

  /// Straight into the rows that Embed would write, one copy for each stretch of them.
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

  void return_scores(int outputs, Scores scores) {
    const std::size_t row_size = logits().width * sizeof(float);
    cudaStream_t stream = executor_->stream();
    staging_ = executor_->borrow_staging(info_.output_rows * row_size);
    if (scores == Scores::Probabilities) {
      softmax({stream}, logits(), outputs, at<float>(staging_.device, 0));
    } else {
      check(cudaMemcpy2DAsync(staging_.device.get(), row_size, logits().data,
                              logits().stride * sizeof(float), row_size, outputs,
                              cudaMemcpyDeviceToDevice, stream),
            "read logits");
    }
    mark_done(stream);
    cudaStream_t back_stream = executor_->return_stream();
    check(cudaStreamWaitEvent(back_stream, done_.get()), "read logits");
    check(cudaMemcpyAsync(staging_.host.get(), staging_.device.get(), outputs * row_size,
                          cudaMemcpyDeviceToHost, back_stream),
          "read logits");
    mark_done(back_stream);
  }

  void release_staging() {
    if (staging_.bytes > 0) executor_->return_staging(std::exchange(staging_, {}));
  }

  [[nodiscard]] JobOutput output() const {
    const auto* tokens = at<TokenId>(host_, layout_.tokens);
    const auto* scores = reinterpret_cast<const float*>(staging_.host.get());
    return {{tokens, tokens + draw_count_}, {scores, scores + score_count_}};
  }

  std::shared_ptr<CudaExecutor> executor_;
  const Context& context_;
  StepInfo info_;
  Layout layout_;
  PinnedMemory host_;
  DeviceMemory device_;
  Event done_;
  CudaExecutor::Captured captured_;
  Step step_;
  Staging staging_;
  bool unfinished_ = false;
  int draw_count_ = 0;
  std::int64_t score_count_ = 0;
  Callback callback_;
};

}  // namespace

std::unique_ptr<Job> make_job(std::shared_ptr<CudaExecutor> executor, const StepInfo& info) {
  return std::make_unique<CudaJob>(std::move(executor), info);
}

}  // namespace godwit::cuda
