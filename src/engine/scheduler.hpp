#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "engine/admission_queue.hpp"
#include "engine/batch_step.hpp"
#include "engine/sizing.hpp"
#include "engine/speculation/speculator.hpp"
#include "runtime/pipelined_runtime.hpp"

namespace godwit {

/// Continuous batching for one model, on a thread of its own whose loop is plan, run, record. Any
/// thread may call it, and no call waits for a step.
class Scheduler {
 public:
  Scheduler(LanguageModel language, const Sizing& sizing, const SharedCacheOptions& shared = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Cancels every request.
  ~Scheduler();

  [[nodiscard]] const LanguageModel& language() const { return language_; }
  [[nodiscard]] const Sizing& sizing() const { return sizing_; }

  /// Throws Busy if the queue is full, unless other tenants have more than their share of it.
  Generation submit(PreparedRequest request);
  [[nodiscard]] EngineStats stats() const;

 private:
  void loop();
  /// Returns whether there may be more to do at once.
  bool iterate();
  /// Whether the step in flight must be recorded before the next is planned.
  bool needs_tokens();
  /// Admits and retires requests, and gives every running sequence a slot with a state. Returns
  /// whether that changed anything.
  bool schedule();
  void receive_requests();
  void give_back_memory();
  void poll();
  bool end_answers();
  void record();
  /// Publishes the stats before the outcomes, so that whoever gets an outcome sees its slot free.
  void report();
  void fail_batch(const std::exception_ptr& failure);

  const LanguageModel language_;
  const Sizing sizing_;
  const std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();

  // The scheduler's thread alone uses these.
  PipelinedRuntime runtime_;
  SlotMemory memory_{runtime_, language_.model, sizing_, wakeup_};
  PrefixCache cache_;
  const std::unique_ptr<SharedCache> shared_;  ///< Null for none.
  PrefixReuse reuse_{runtime_, cache_, shared_.get()};
  Parking parking_{runtime_, memory_, sizing_};
  MatcherWorkers workers_{wakeup_};
  AdmissionQueue admission_;
  Speculator speculator_{language_, sizing_, workers_};
  std::vector<std::shared_ptr<SequenceGroup>> groups_;
  std::unique_ptr<BatchStep> in_flight_;
  Readout readout_;
  EngineStats counts_;
  Clock::time_point last_record_;
  Clock::duration step_time_{};

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<SequenceGroup>> inbox_;
  int open_groups_ = 0;
  std::map<std::string, int> open_by_tenant_;
  EngineStats stats_;
  std::atomic<bool> stopping_ = false;

  std::thread thread_;
};

}  // namespace godwit
