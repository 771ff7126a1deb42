#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "runtime/runtime.hpp"

namespace godwit {

/// A runtime with a thread that prepares the jobs of the next decode steps while a step runs. A
/// caller keeps the device busy by submitting each step before it reads the last one's output.
class PipelinedRuntime final : public Runtime {
 public:
  PipelinedRuntime(const LoadedModel& model, const Capacity& capacity);
  ~PipelinedRuntime() override;

 private:
  void on_step(int sequences) override;
  void prepare_jobs();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<StepInfo> wanted_;  ///< The class whose jobs are to be prepared next.
  bool stopping_ = false;
  std::thread preparer_;
};

}  // namespace godwit
