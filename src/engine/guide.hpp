#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "base/integer.hpp"
#include "engine/channel.hpp"
#include "godwit/constraint.hpp"

namespace godwit {

/// One answer's way through its constraint. While it is busy, the rest belongs to a worker.
struct Guide {
  std::shared_ptr<const Constraint> constraint;
  std::unique_ptr<Constraint::Cursor> cursor;
  std::optional<TokenId> token;  ///< What the worker is to accept; unset at the start.

  std::shared_ptr<const TokenMask> mask;
  bool complete = false;
  bool must_finish = false;
  std::exception_ptr failure;

  std::atomic<bool> busy = false;
};

/// Works out masks off the scheduler's thread. Threads start as they are needed.
class GuideWorkers {
 public:
  explicit GuideWorkers(std::shared_ptr<Doorbell> scheduler) : scheduler_(std::move(scheduler)) {}
  GuideWorkers(const GuideWorkers&) = delete;
  GuideWorkers& operator=(const GuideWorkers&) = delete;
  ~GuideWorkers();

  void advance(std::shared_ptr<Guide> guide, std::optional<TokenId> token);
  /// Returns when the guide is not busy, or at the deadline.
  void wait(const Guide& guide, std::chrono::steady_clock::time_point deadline);

 private:
  void work();

  std::shared_ptr<Doorbell> scheduler_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  std::deque<std::shared_ptr<Guide>> queue_;
  std::multiset<const Constraint*> serving_;  ///< That of each busy worker.
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace godwit
