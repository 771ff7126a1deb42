#include "runtime/pipelined_runtime.hpp"

#include <array>

namespace godwit {

PipelinedRuntime::PipelinedRuntime(const LoadedModel& model, const Capacity& capacity)
    : Runtime(model, capacity), preparer_([this] { prepare_wishes(); }) {}

PipelinedRuntime::~PipelinedRuntime() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  preparer_.join();
}

PendingStep PipelinedRuntime::submit(Input& input) {
  constexpr int kLookAhead = 3;
  const std::vector<Share> shares = plan_step(input, capacity().chunk_size);
  PendingStep step = start(input, shares);

  expect(predict_steps(input, shares, capacity().chunk_size, kLookAhead));
  return step;
}

JobPool::Lease PipelinedRuntime::begin(std::span<const Run> runs) {
  JobPool::Lease job = Runtime::begin(runs);
  // Sooner or later, every run goes on with one token a step.
  const auto count = static_cast<int>(runs.size());
  const StepInfo decoding = StepInfo{count, 0, count}.padded();
  if (count > 0) expect(std::array{decoding, decoding});
  return job;
}

void PipelinedRuntime::expect(std::span<const StepInfo> next) {
  // Steps of one class in a row take two jobs: one runs while the other is read back and loaded.
  std::vector<Wish> wishes;
  for (std::size_t i = 0; i < next.size(); ++i) {
    const int count = i > 0 && next[i] == next[i - 1] ? 2 : 1;
    if (jobs().count(next[i]) < count) wishes.push_back({next[i], count});
  }
  if (!wishes.empty()) {
    const std::lock_guard lock(mutex_);
    wishes_ = std::move(wishes);
    changed_.notify_one();
  }
}

void PipelinedRuntime::prepare_wishes() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || !wishes_.empty(); });
    if (stopping_) return;
    const Wish wish = wishes_.front();
    wishes_.erase(wishes_.begin());
    lock.unlock();
    try {
      jobs().prepare(wish.info, wish.count);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // It was a guess. If the step does come, preparing it fails again in the caller's thread.
    }
    lock.lock();
  }
}

}  // namespace godwit
