#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "godwit/jobs/core.hpp"

namespace godwit::jobs::detail {

class RunningJob;

/// Tracks the unfinished jobs of one Inference, and runs the ready ones round-robin. A job may call
/// the pool while holding its own lock, so the pool never calls a job while holding the pool's
/// lock.
class WorkerPool {
 public:
  explicit WorkerPool(const Limits& limits);
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();

  [[nodiscard]] const Limits& limits() const { return limits_; }

  /// Throws if it is full or closed.
  void admit(const std::shared_ptr<RunningJob>& job);
  /// A job is in the queue at most once, so the limit on jobs bounds that too.
  void enqueue(std::shared_ptr<RunningJob> job);
  void dequeue(const RunningJob& job);
  void retire(const RunningJob& job);

  void close(Unfinished unfinished);

 private:
  void work();
  void stop_workers();

  const Limits limits_;
  std::mutex mutex_;
  std::condition_variable has_work_, all_ended_;
  std::map<std::uint64_t, std::shared_ptr<RunningJob>> unfinished_;
  std::deque<std::shared_ptr<RunningJob>> queue_;
  bool closed_ = false;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace godwit::jobs::detail
