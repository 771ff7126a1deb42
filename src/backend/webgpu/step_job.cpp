#include "backend/webgpu/step_job.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace godwit::webgpu {
namespace {

/// A job's output, which may arrive before or after it is asked for.
class Outcome {
 public:
  void set(StepResult output, std::exception_ptr error) {
    std::unique_lock lock(mutex_);
    output_ = std::move(output);
    error_ = std::move(error);
    arrived_ = true;
    pass_on(lock);
  }

  void then(StepJob::Callback callback) {
    std::unique_lock lock(mutex_);
    callback_ = std::move(callback);
    pass_on(lock);
  }

  StepResult take(Gpu& gpu) {
    gpu.wait([this] { return arrived_.load(); });
    if (error_) std::rethrow_exception(error_);
    return std::move(output_);
  }

 private:
  void pass_on(std::unique_lock<std::mutex>& lock) {
    if (!arrived_ || !callback_) return;
    const StepJob::Callback callback = std::exchange(callback_, nullptr);
    lock.unlock();
    callback(std::move(output_), error_);
  }

  std::mutex mutex_;
  std::atomic<bool> arrived_ = false;
  StepResult output_;
  std::exception_ptr error_;
  StepJob::Callback callback_;
};

class WebGpuStepJob final : public StepJob {
 public:
  WebGpuStepJob(std::shared_ptr<WebGpuExecutor> executor, const StepInfo& info)
      : executor_(std::move(executor)),
        gpu_(executor_->gpu()),
        info_(info),
        recording_(executor_->recording(info)) {}

  // Never waits: a previous use that still runs has its own copy of the step.
  void load(const Step& step) override {
    if (recording_->buffers.empty()) recording_ = executor_->recording(info_);
    step_ = step;
  }

  void submit() override {
    executor_->describe(step_);
    if (!step_.embeddings.empty()) upload_embeddings();
    for (const auto& [commands, then] : recording_->stages) {
      gpu_.run(commands);
      if (then != nullptr) call_host(*then);
    }
  }

  void finish(const Readout& readout) override {
    const int outputs = step_.count(RowSet::Outputs);
    ReadoutRunner::Started started = executor_->readout_runner().start(
        readout, outputs > 0 ? buffer(executor_->program().logits) : Rows{}, outputs);
    if (const BufferId result = recording_->result; !readout.pools.empty()) {
      executor_->readout_runner().pool(readout.pools, buffer(result),
                                       executor_->program()[result].width, started);
    }
    outcome_ = std::make_shared<Outcome>();
    gpu_.read(std::move(started.results),
              [outcome = outcome_, layout = std::move(started.layout)](
                  std::span<const std::byte> bytes, std::exception_ptr error) {
                StepResult output = error ? StepResult{} : layout.unpack(bytes);
                outcome->set(std::move(output), std::move(error));
              });
  }

  StepResult back() override { return outcome_->take(gpu_); }
  void back(Callback callback) override { outcome_->then(std::move(callback)); }

 private:
  [[nodiscard]] const Rows& buffer(BufferId id) const { return recording_->buffers[id.index]; }

  /// Writes supplied embeddings into the rows that Embed would write, range by range.
  void upload_embeddings() const {
    const Program& program = executor_->program();
    const Rows& to = buffer(program.embedding);
    const int width = program[program.embedding].width;
    const auto embedded = [](const StepRow& row) { return row.token == StepRow::kEmbedded; };
    const auto end = step_.rows.end();
    const float* from = step_.embeddings.data();
    for (auto first = step_.rows.begin(); (first = std::find_if(first, end, embedded)) != end;) {
      const std::ptrdiff_t count = std::find_if_not(first, end, embedded) - first;
      std::vector<std::byte> image(count * to.stride);
      for (std::ptrdiff_t row = 0; row < count; ++row, from += width)
        std::memcpy(&image[row * to.stride], from, width * sizeof(float));
      gpu_.write(to.range(first - step_.rows.begin(), count), std::move(image));
      first += count;
    }
  }

  void call_host(const HostCall& call) const {
    std::vector<std::vector<int>> slots;
    std::vector<Range> ranges;
    std::size_t total = 0;
    for (const BufferId id : call.buffers) {
      slots.push_back(step_.slots(executor_->program()[id].rows));
      ranges.push_back(buffer(id).range(0, slots.back().size()));
      total += ranges.back().bytes;
    }
    std::vector<float> values(total / sizeof(float));
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
    if (call.reads) std::ranges::copy(Download(gpu_, ranges).bytes(), bytes.begin());

    std::vector<HostRows> views;
    float* next = values.data();
    for (std::size_t n = 0; n < ranges.size(); next += ranges[n++].bytes / sizeof(float)) {
      const BufferId id = call.buffers[n];
      views.push_back({next, static_cast<std::size_t>(buffer(id).stride / sizeof(float)),
                       static_cast<std::size_t>(executor_->program()[id].width), slots[n]});
    }
    call.callback(views);
    if (call.writes) write_across(gpu_, ranges, bytes);
  }

  std::shared_ptr<WebGpuExecutor> executor_;
  Gpu& gpu_;
  StepInfo info_;
  std::shared_ptr<const Recording> recording_;
  Step step_;
  std::shared_ptr<Outcome> outcome_;
};

}  // namespace

std::unique_ptr<StepJob> make_step_job(std::shared_ptr<WebGpuExecutor> executor,
                                       const StepInfo& info) {
  return std::make_unique<WebGpuStepJob>(std::move(executor), info);
}

}  // namespace godwit::webgpu
