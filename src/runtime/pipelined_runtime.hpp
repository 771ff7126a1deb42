#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/runtime.hpp"

namespace godwit {

/// Gives the results of SimpleRuntime, but submit() does not wait for the device, and another
/// thread prepares the jobs of the steps that are likely to follow. A caller keeps the device busy
/// by submitting the next step, fed with LastSampled, before it gets this one's output.
class PipelinedRuntime final : public Runtime {
 public:
  PipelinedRuntime(const LoadedModel& model, const Capacity& capacity);
  ~PipelinedRuntime() override;

  PendingStep submit(Input& input) override;
  JobPool::Lease begin(std::span<const Run> runs) override;

 private:
  struct Wish {
    StepInfo info;
    int count = 0;
  };

  /// Has the jobs of these steps prepared.
  void expect(std::span<const StepInfo> next);
  void prepare_wishes();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Wish> wishes_;  ///< The most urgent first.
  bool stopping_ = false;
  std::thread preparer_;
};

}  // namespace godwit
