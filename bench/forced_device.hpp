#pragma once

#include <functional>
#include <optional>

#include "graph/device.hpp"

// A device that does all its usual work, and then replaces the tokens that it sampled. That lets
// random weights accept guesses as a stated model would. It serves one stream.

namespace godwit {

/// Gives the next token of the answer. It is told the guess that the step has for it, if any.
using ForcedToken = std::function<TokenId(std::optional<TokenId> guess)>;

class ForcedJob final : public StepJob {
 public:
  ForcedJob(std::unique_ptr<StepJob> job, const ForcedToken& next)
      : job_(std::move(job)), next_(next) {}

  void load(const Step& step) override { job_->load(step_ = step); }
  void submit() override { job_->submit(); }
  void finish(const Readout& readout) override {
    job_->finish(readout);
    guesses_.clear();
    for (const SampleRequest& sample : readout.samples) {
      const StepRow* row = &step_.rows.at(step_.outputs.at(sample.output));
      guesses_.push_back(row->position + 1 < row->length ? std::optional(row[1].token)
                                                         : std::nullopt);
    }
  }
  StepResult back() override {
    StepResult result = job_->back();
    for (std::size_t i = 0; i < guesses_.size(); ++i) {
      result.tokens[i] = next_(guesses_[i]);
      if (result.tokens[i] != guesses_[i]) break;
    }
    return result;
  }
  void back(Callback callback) override { callback(back(), nullptr); }

 private:
  std::unique_ptr<StepJob> job_;
  const ForcedToken& next_;
  Step step_;
  std::vector<std::optional<TokenId>> guesses_;  ///< For each sample.
};

class ForcedExecutor final : public Executor {
 public:
  ForcedExecutor(std::shared_ptr<Executor> executor, const ForcedToken& next)
      : executor_(std::move(executor)), next_(next) {}

  std::unique_ptr<StepJob> dispatch(const StepInfo& info) override {
    return std::make_unique<ForcedJob>(executor_->dispatch(info), next_);
  }
  void clear(int slot) override { executor_->clear(slot); }
  void load(int slot, std::span<const float> state) override { executor_->load(slot, state); }
  void read(int slot, std::span<float> state) override { executor_->read(slot, state); }
  void copy(int from, int to) override { executor_->copy(from, to); }
  void commit(int slot) override { executor_->commit(slot); }
  void reserve(const StepInfo& info) override { executor_->reserve(info); }
  void release(std::span<const int> slots, const StepInfo& kept) override {
    executor_->release(slots, kept);
  }

 private:
  std::shared_ptr<Executor> executor_;
  const ForcedToken& next_;
};

class ForcedDevice final : public Device {
 public:
  /// `next` must outlive every engine on this device.
  ForcedDevice(std::shared_ptr<Device> device, const ForcedToken& next)
      : device_(std::move(device)), next_(next) {}

  [[nodiscard]] const DeviceInfo& info() const override { return device_->info(); }
  [[nodiscard]] std::uint64_t available_memory() const override {
    return device_->available_memory();
  }
  [[nodiscard]] bool grows_on_demand() const override { return device_->grows_on_demand(); }
  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override {
    return device_->allocate(spec);
  }
  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override {
    return std::make_shared<ForcedExecutor>(device_->bind(program, std::move(weights), capacity),
                                            next_);
  }

 private:
  std::shared_ptr<Device> device_;
  const ForcedToken& next_;
};

}  // namespace godwit
