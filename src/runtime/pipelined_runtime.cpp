#include "runtime/pipelined_runtime.hpp"

#include <utility>

namespace godwit {
namespace {

/// One job runs while the other is read back and loaded.
constexpr int kJobsOfClass = 2;

}  // namespace

PipelinedRuntime::PipelinedRuntime(const LoadedModel& model, const Capacity& capacity)
    : Runtime(model, capacity), preparer_([this] { prepare_jobs(); }) {}

PipelinedRuntime::~PipelinedRuntime() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  preparer_.join();
}

void PipelinedRuntime::on_step(int sequences) {
  // Every sequence of the step will decode eventually.
  const StepInfo decode = StepInfo{sequences, 0, sequences}.padded();
  if (jobs().count(decode) >= kJobsOfClass) return;
  const std::lock_guard lock(mutex_);
  wanted_ = decode;
  changed_.notify_one();
}

void PipelinedRuntime::prepare_jobs() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || wanted_; });
    if (stopping_) return;
    const StepInfo info = *std::exchange(wanted_, std::nullopt);
    lock.unlock();
    try {
      for (int count = 1; count <= kJobsOfClass; ++count) jobs().prepare(info, count);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // This was speculative. If the step does come, preparing it fails again in the caller's
      // thread.
    }
    lock.lock();
  }
}

}  // namespace godwit
