#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "graph/device.hpp"

namespace godwit {

/// An LRU pool of prepared jobs, keyed by class. Thread-safe.
class StepJobPool : public std::enable_shared_from_this<StepJobPool> {
 public:
  static constexpr std::size_t kMostIdle = 256;

  struct Return {
    std::shared_ptr<StepJobPool> pool;
    StepInfo info;

    void operator()(StepJob* job) const { pool->put_back(info, std::unique_ptr<StepJob>(job)); }
  };
  /// A job that goes back to the pool when dropped.
  using Lease = std::unique_ptr<StepJob, Return>;

  explicit StepJobPool(std::shared_ptr<Dispatcher> dispatcher)
      : dispatcher_(std::move(dispatcher)) {}

  /// An idle job of this class, one that is being prepared, or else a new one.
  Lease acquire(const StepInfo& info);

  /// Prepares a job, unless `count` jobs of its class exist already.
  void prepare(const StepInfo& info, int count);
  [[nodiscard]] int count(const StepInfo& info);
  /// How often acquire() has found no idle job, and so has had to wait for one.
  [[nodiscard]] int misses() const { return misses_; }

 private:
  struct Idle {
    StepInfo info;
    std::unique_ptr<StepJob> job;
  };

  void put_back(const StepInfo& info, std::unique_ptr<StepJob> job);

  std::shared_ptr<Dispatcher> dispatcher_;
  std::mutex preparing_;  ///< Held while a job is dispatched.
  std::mutex mutex_;
  std::list<Idle> idle_;  ///< The most recently used first.
  std::map<StepInfo, int> counts_;
  std::atomic<int> misses_ = 0;
};

}  // namespace godwit
