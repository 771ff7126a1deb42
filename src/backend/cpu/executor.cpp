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
        samplers_(context_->pool.size()) {}

  std::unique_ptr<Job> dispatch(const StepInfo& info) override;

  void clear(int slot) override { std::ranges::fill(slots_.whole(slot), 0.0F); }
  void load(int slot, std::span<const float> state) override {
    std::ranges::copy(state, slots_.whole(slot).begin());
  }
  void read(int slot, std::span<float> state) override {
    std::ranges::copy(slots_.whole(slot), state.begin());
  }
  void copy(int from, int to) override {
    load(to, slots_.whole(from));
    slots_.sampled(to) = slots_.sampled(from);
  }

  void forward(const Step& step) { forward_.run(step); }

  std::vector<TokenId> sample(std::span<const Draw> draws) {
    std::vector<TokenId> tokens(draws.size());
    context_->pool.run(std::ssize(draws), [&](std::int64_t i, int thread) {
      tokens[i] =
          samplers_[thread].draw(context_->kernels, logits(draws[i].output), draws[i].sampler);
      slots_.sampled(draws[i].slot) = tokens[i];
    });
    return tokens;
  }

  std::vector<float> score(std::int64_t rows, Scores scores) {
    if (scores == Scores::None) return {};
    std::vector<float> values(rows * vocabulary_);
    context_->pool.run(rows, [&](std::int64_t row, int) {
      float* out = &values[row * vocabulary_];
      if (scores == Scores::Probabilities) {
        softmax(context_->kernels, logits(row), out);
      } else {
        std::ranges::copy(logits(row), out);
      }
    });
    return values;
  }

 private:
  [[nodiscard]] std::span<const float> logits(std::int64_t row) const {
    return {forward_.logits()[row], vocabulary_};
  }

  std::shared_ptr<Context> context_;
  std::size_t vocabulary_;
  Slots slots_;
  Forward forward_;
  std::vector<RowSampler> samplers_;
};

class CpuJob final : public Job {
 public:
  explicit CpuJob(std::shared_ptr<CpuExecutor> executor) : executor_(std::move(executor)) {}

  void load(const Step& step) override { step_ = step; }
  void submit() override { executor_->forward(step_); }
  void finish(std::span<const Draw> draws, Scores scores) override {
    output_ = {executor_->sample(draws), executor_->score(std::ssize(step_.outputs), scores)};
  }
  JobOutput back() override { return std::move(output_); }
  void back(Callback callback) override { callback(back(), nullptr); }

 private:
  std::shared_ptr<CpuExecutor> executor_;
  Step step_;
  JobOutput output_;
};

std::unique_ptr<Job> CpuExecutor::dispatch(const StepInfo& /*info*/) {
  return std::make_unique<CpuJob>(shared_from_this());
}

}  // namespace

std::shared_ptr<Executor> make_executor(std::shared_ptr<Context> context, const Program& program,
                                        Weights weights, const Capacity& capacity) {
  return std::make_shared<CpuExecutor>(std::move(context), program, std::move(weights), capacity);
}

}  // namespace godwit::cpu
