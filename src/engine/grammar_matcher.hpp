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

/// One sequence's position in its grammar, for structured output. While `busy` is set, only a
/// worker may touch the other fields.
struct GrammarMatcher {
  std::shared_ptr<const Constraint> constraint;
  std::unique_ptr<Constraint::Cursor> cursor;
  std::optional<TokenId> token;  ///< What the worker is to accept; unset at the start.
  bool wants_forced_text = false;

  std::shared_ptr<const TokenMask> mask;
  std::string forced_text;
  bool complete = false;
  std::exception_ptr failure;

  std::atomic<bool> busy = false;
};

/// Computes token masks off the scheduler's thread. Threads start as they are needed.
class MatcherWorkers {
 public:
  explicit MatcherWorkers(std::shared_ptr<Wakeup> scheduler) : scheduler_(std::move(scheduler)) {}
  MatcherWorkers(const MatcherWorkers&) = delete;
  MatcherWorkers& operator=(const MatcherWorkers&) = delete;
  ~MatcherWorkers();

  void advance(std::shared_ptr<GrammarMatcher> matcher, std::optional<TokenId> token);
  /// Returns when the grammar matcher is not busy, or at the deadline.
  void wait(const GrammarMatcher& matcher, std::chrono::steady_clock::time_point deadline);

 private:
  void work();

  std::shared_ptr<Wakeup> scheduler_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  std::deque<std::shared_ptr<GrammarMatcher>> queue_;
  std::multiset<const Constraint*> serving_;  ///< The constraint of each busy worker.
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace godwit
