#include "backend/cpu/executor.hpp"

#include <algorithm>

#include "backend/cpu/forward.hpp"
#include "backend/cpu/sampler.hpp"

namespace godwit::cpu {
namespace {

class CpuExecutor final : public Executor, public std::enable_shared_from_this<CpuExecutor> {
 public:
  CpuExecutor(std::shared_ptr<Context> context, const Program& program, Weights weights,
              const Capacity& capacity)
      : context_(std::move(context)),
        vocabulary_(program.vocabulary_size()),
        slots_(program, capacity.all_slots()),
        forward_(*context_, program, std::move(weights), slots_, capacity),
        samplers_(context_->pool.size(), RowSampler(context_->kernels)) {}

  std::unique_ptr<StepJob> dispatch(const StepInfo& info) override;

  void clear(int slot) override { slots_.clear(slot); }
  void load(int slot, std::span<const float> state) override {
    slots_.touch(slot);
    std::ranges::copy(state, slots_.whole(slot).begin());
  }
  void read(int slot, std::span<float> state) override {
    std::ranges::copy(slots_.whole(slot), state.begin());
  }
  void copy(int from, int to) override {
    slots_.blank(from) ? clear(to) : load(to, slots_.whole(from));
    slots_.sampled(to) = slots_.sampled(from);
  }

  void forward(const Step& step) {
    for (const std::int32_t first : step.runs) slots_.touch(step.rows[first].slot);
    forward_.run(step);
  }

  StepResult read_out(const Readout& readout, int outputs) {
    const auto row = [&](int index) -> std::span<const float> {
      if (index >= outputs) return *readout.supplied[index - outputs];
      return {forward_.logits()[index], vocabulary_};
    };
    StepResult output;
    sample(readout, row, output);
    query_log_probs(readout, row, output);
    score(readout, row, output);
    output.sums = forward_.pool(readout.pools);
    return output;
  }

 private:
  void sample(const Readout& readout, const auto& row, StepResult& output) {
    output.tokens.resize(readout.samples.size());
    output.shares.resize(readout.samples.size());
    context_->pool.run(std::ssize(readout.samples), [&](std::int64_t i, int thread) {
      const SampleRequest& request = readout.samples[i];
      RowSampler& sampler = samplers_[thread];
      const Sampled sampled =
          sampler.sample(sampler.adjust(row(request.output), readout, request), request.sampler);
      output.tokens[i] = sampled.token;
      output.shares[i] = sampled.share;
    });
    for (std::size_t i = 0; i < readout.samples.size(); ++i)
      slots_.sampled(readout.samples[i].slot) = output.tokens[i];
  }

  void query_log_probs(const Readout& readout, const auto& row, StepResult& output) {
    std::vector<std::size_t> starts{0};
    for (const LogProbQuery& query : readout.queries)
      starts.push_back(starts.back() + query.alternatives);
    output.log_probs.resize(readout.queries.size());
    output.alternatives.resize(starts.back());
    context_->pool.run(std::ssize(readout.queries), [&](std::int64_t i, int thread) {
      const LogProbQuery& query = readout.queries[i];
      output.log_probs[i] = samplers_[thread].query_log_probs(
          row(query.output), query.sample < 0 ? query.token : output.tokens[query.sample],
          std::span(output.alternatives).subspan(starts[i], query.alternatives));
    });
  }

  void score(const Readout& readout, const auto& row, StepResult& output) {
    if (readout.scores == Scores::None) return;
    output.scores.resize(readout.score_rows.size() * vocabulary_);
    context_->pool.run(std::ssize(readout.score_rows), [&](std::int64_t i, int) {
      float* out = &output.scores[i * vocabulary_];
      if (readout.scores == Scores::Probabilities) {
        softmax(context_->kernels, row(readout.score_rows[i]), out);
      } else {
        std::ranges::copy(row(readout.score_rows[i]), out);
      }
    });
  }

  std::shared_ptr<Context> context_;
  std::size_t vocabulary_;
  Slots slots_;
  Forward forward_;
  std::vector<RowSampler> samplers_;
};

class CpuStepJob final : public StepJob {
 public:
  explicit CpuStepJob(std::shared_ptr<CpuExecutor> executor) : executor_(std::move(executor)) {}

  void load(const Step& step) override { step_ = step; }
  void submit() override { executor_->forward(step_); }
  void finish(const Readout& readout) override {
    output_ = executor_->read_out(readout, step_.count(RowSet::Outputs));
  }
  StepResult back() override { return std::move(output_); }
  void back(Callback callback) override { callback(back(), nullptr); }

 private:
  std::shared_ptr<CpuExecutor> executor_;
  Step step_;
  StepResult output_;
};

std::unique_ptr<StepJob> CpuExecutor::dispatch(const StepInfo& /*info*/) {
  return std::make_unique<CpuStepJob>(shared_from_this());
}

}  // namespace

std::shared_ptr<Executor> make_executor(std::shared_ptr<Context> context, const Program& program,
                                        Weights weights, const Capacity& capacity) {
  return std::make_shared<CpuExecutor>(std::move(context), program, std::move(weights), capacity);
}

}  // namespace godwit::cpu
