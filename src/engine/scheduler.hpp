#pragma once

#include <mutex>
#include <thread>

#include "engine/pass.hpp"
#include "engine/roster.hpp"
#include "engine/sizing.hpp"
#include "runtime/pipelined_runtime.hpp"

namespace godwit {

/// Advances all requests of one model on a thread of its own: choose, run, record. Any thread may
/// call it, and none waits for a step.
class Scheduler {
 public:
  Scheduler(LanguageModel language, const Sizing& sizing, const SharedCacheOptions& shared = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Cancels every request.
  ~Scheduler();

  [[nodiscard]] const LanguageModel& language() const { return language_; }

  /// Throws Busy if the queue is full.
  Generation submit(Order order);
  [[nodiscard]] EngineStats stats() const;
  /// Whether it has no request, and is in no reader's callback.
  [[nodiscard]] bool idle() const;

 private:
  void loop();
  /// Returns whether there may be more to do at once.
  bool turn();
  /// Takes in and sends out requests, and gives every track a slot with a state. Returns whether
  /// that changed anything.
  bool arrange();
  void take_news();
  void settle();
  bool end_answers();
  void record();
  /// Publishes the stats, and then the outcomes, so that a reader of one sees its slot free.
  void report();
  void fail_batch(const std::exception_ptr& failure);

  const LanguageModel language_;
  const Sizing sizing_;
  const std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();

  // The scheduler's thread alone uses these.
  PipelinedRuntime runtime_;
  StateCache cache_;
  const std::unique_ptr<SharedCache> shared_;  ///< Null for none.
  Seating seating_{runtime_, cache_, shared_.get()};
  GuideWorkers workers_{doorbell_};
  Roster roster_;
  std::vector<std::shared_ptr<Task>> tasks_;
  std::unique_ptr<Pass> unrecorded_;
  Readout readout_;
  EngineStats counts_;
  Clock::time_point last_record_;
  Clock::duration step_time_{};

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Task>> inbox_;
  int open_tasks_ = 0;
  EngineStats stats_;
  std::atomic<bool> reporting_ = false;
  std::atomic<bool> stopping_ = false;

  std::thread thread_;
};

}  // namespace godwit
