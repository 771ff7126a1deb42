#include "runtime/step_job_pool.hpp"

#include <algorithm>

namespace godwit {

StepJobPool::Lease StepJobPool::acquire(const StepInfo& info) {
  const auto take_idle = [&]() -> std::unique_ptr<StepJob> {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(idle_, info, &Idle::info);
    if (found == idle_.end()) return nullptr;
    std::unique_ptr<StepJob> job = std::move(found->job);
    idle_.erase(found);
    return job;
  };

  std::unique_ptr<StepJob> job = take_idle();
  if (!job) {
    ++misses_;
    const std::lock_guard preparing(preparing_);
    job = take_idle();
    if (!job) {
      job = dispatcher_->dispatch(info);
      const std::lock_guard lock(mutex_);
      ++counts_[info];
    }
  }
  return {job.release(), {shared_from_this(), info}};
}

void StepJobPool::prepare(const StepInfo& info, int count) {
  const std::lock_guard preparing(preparing_);
  if (this->count(info) >= count) return;
  std::unique_ptr<StepJob> job = dispatcher_->dispatch(info);
  {
    const std::lock_guard lock(mutex_);
    ++counts_[info];
  }
  put_back(info, std::move(job));
}

int StepJobPool::count(const StepInfo& info) {
  const std::lock_guard lock(mutex_);
  return counts_[info];
}

void StepJobPool::put_back(const StepInfo& info, std::unique_ptr<StepJob> job) {
  std::unique_ptr<StepJob>
      dropped;  // Destroyed outside the lock, since that may wait for the device.
  const std::lock_guard lock(mutex_);
  idle_.push_front({info, std::move(job)});
  if (idle_.size() > kMostIdle) {
    --counts_[idle_.back().info];
    dropped = std::move(idle_.back().job);
    idle_.pop_back();
  }
}

}  // namespace godwit
