#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "godwit/jobs/core.hpp"

namespace godwit::jobs::detail {

/// A job from its start to its end. Only the thread that took it from Ready to Running advances it.
/// User code never runs under `mutex_`.
class RunningJob final : public Control, public std::enable_shared_from_this<RunningJob> {
 public:
  RunningJob(std::shared_ptr<WorkerPool> pool, Place place, std::shared_ptr<Receiver> receiver);

  /// On ThisThread, returns at the job's end.
  void start(std::unique_ptr<Work> work, const std::stop_token& cancel);
  /// Runs the handler until it pauses or ends.
  void advance();
  /// Lifts the limit on the buffer.
  void never_pause();
  /// Whether this thread is inside one of that pool's jobs.
  static bool runs_here(const WorkerPool& pool);

  [[nodiscard]] std::uint64_t id() const override { return id_; }
  [[nodiscard]] std::stop_token token() const override { return stop_.get_token(); }
  void cancel() override;
  void wake() override;
  bool emit(Item item) override;
  Item next() override;
  const Outcome* join(std::optional<std::chrono::duration<double>> timeout) override;
  void abandon() override;

 private:
  using Clock = std::chrono::steady_clock;
  enum class Phase { New, Ready, Running, Paused, Ended };

  /// Advances a job that is Ready. The lock is released while the handler runs.
  void take_turn(std::unique_lock<std::mutex>& lock);
  bool resume_handler(bool first);
  void finish();
  bool deliver(const Item& item);
  /// Keeps the exception being handled as the job's error, unless it has one.
  void record_failure();

  // These need `mutex_`.
  [[nodiscard]] bool has_room() const;
  void make_ready();
  /// Called after any change. Notifies the waiting threads, and resumes the job if its pause is
  /// over.
  void reconsider();

  const std::uint64_t id_;
  const std::shared_ptr<WorkerPool> pool_;
  const Place place_;
  const bool listened_to_;
  const Clock::time_point created_ = Clock::now();
  std::stop_source stop_;

  // Used only by the thread that advances the job.
  std::unique_ptr<Work> work_;
  Async handler_;
  Outcome outcome_;

  std::mutex receiver_mutex_;           ///< Held during each call of the receiver.
  std::shared_ptr<Receiver> receiver_;  ///< Null once it has been told of the end.

  std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::New;
  std::optional<Clock::time_point> started_;
  Async::Until paused_until_ = Async::Until::Woken;
  bool woken_ = false;
  int joiners_ = 0;
  std::deque<Item> buffer_;
  std::optional<Error> error_;

  std::optional<std::stop_callback<std::function<void()>>> on_callers_cancel_;
};

}  // namespace godwit::jobs::detail
