#include "runtime/pipelined_runtime.hpp"

#include <algorithm>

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

  // Steps of one class in a row take two jobs: one runs while the other is read back and loaded.
  const std::vector<StepInfo> next =
      predict_steps(input, shares, capacity().chunk_size, kLookAhead);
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
  return step;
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
