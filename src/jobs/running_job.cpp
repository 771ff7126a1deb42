#include "jobs/running_job.hpp"

#include <algorithm>
#include <atomic>
#include <vector>

#include "base/error.hpp"
#include "jobs/worker_pool.hpp"

namespace godwit::jobs::detail {
namespace {

using Seconds = std::chrono::duration<double>;

std::atomic<std::uint64_t> last_id = 0;

/// The jobs that this thread is running. They nest when a handler calls run().
thread_local std::vector<const RunningJob*> entered;

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::OutOfMemory, "the job ran out of memory."};
  } catch (const std::exception& error) {
    return {ErrorCode::Handler, error.what()};
  } catch (...) {
    return {ErrorCode::Handler, "the job threw something that is no std::exception."};
  }
}

}  // namespace

std::shared_ptr<Control> launch(const std::shared_ptr<WorkerPool>& pool, Place place,
                                std::unique_ptr<Work>& work, std::shared_ptr<Receiver> receiver,
                                const std::stop_token& cancel) {
  if (!work)
    fail(ErrorCode::InvalidArgument, "this job was started before. Make another with infer().");
  const auto job = std::make_shared<RunningJob>(pool, place, std::move(receiver));
  pool->admit(job);
  job->start(std::move(work), cancel);
  return job;
}

RunningJob::RunningJob(std::shared_ptr<WorkerPool> pool, Place place,
                       std::shared_ptr<Receiver> receiver)
    : id_(++last_id),
      pool_(std::move(pool)),
      place_(place),
      listened_to_(receiver != nullptr),
      receiver_(std::move(receiver)) {}

bool RunningJob::runs_here(const WorkerPool& pool) {
  return std::ranges::any_of(entered,
                             [&](const RunningJob* job) { return job->pool_.get() == &pool; });
}

void RunningJob::start(std::unique_ptr<Work> work, const std::stop_token& cancel) {
  work_ = std::move(work);
  on_callers_cancel_.emplace(cancel, [weak = weak_from_this()] {
    if (const auto job = weak.lock()) job->cancel();
  });
  std::unique_lock lock(mutex_);
  make_ready();
  while (place_ == Place::ThisThread && phase_ != Phase::Ended) {
    take_turn(lock);
    changed_.wait(lock, [&] { return phase_ != Phase::Paused; });
  }
  lock.unlock();
  // A cancel that came while the job was New had no effect.
  if (stop_.stop_requested()) this->cancel();
}

void RunningJob::advance() {
  std::unique_lock lock(mutex_);
  if (phase_ == Phase::Ready) take_turn(lock);
}

void RunningJob::take_turn(std::unique_lock<std::mutex>& lock) {
  phase_ = Phase::Running;
  const bool first = !started_;
  if (first) started_ = Clock::now();
  lock.unlock();

  entered.push_back(this);
  const bool paused = !(first && stop_.stop_requested()) && resume_handler(first);
  if (!paused) finish();
  entered.pop_back();

  lock.lock();
  if (paused) paused_until_ = handler_.paused_until();
  phase_ = paused ? Phase::Paused : Phase::Ended;
  reconsider();
}

bool RunningJob::resume_handler(bool first) {
  try {
    if (first) handler_ = work_->start(shared_from_this(), outcome_);
    return handler_.resume();
  } catch (...) {
    record_failure();
    return false;
  }
}

void RunningJob::finish() {
  handler_ = {};
  work_.reset();
  Timings& timings = outcome_.timings;
  timings.queued += Seconds(*started_ - created_).count();
  if (timings.prompt + timings.generation == 0)
    timings.generation = Seconds(Clock::now() - *started_).count();
  if (stop_.stop_requested()) outcome_.reason = FinishReason::Cancelled;

  const auto note_failure = [&] {
    const std::lock_guard lock(mutex_);
    if (error_) outcome_.error = error_;
    if (outcome_.error) outcome_.reason = FinishReason::Error;
  };
  const std::lock_guard lock(receiver_mutex_);
  note_failure();
  try {
    if (receiver_) receiver_->finish(outcome_);
  } catch (...) {
    record_failure();
    note_failure();
  }
  receiver_.reset();
  pool_->retire(*this);
}

void RunningJob::record_failure() {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = current_error();
}

bool RunningJob::has_room() const {
  return std::ssize(buffer_) < pool_->limits().buffered_items || joiners_ > 0 ||
         stop_.stop_requested();
}

void RunningJob::make_ready() {
  phase_ = Phase::Ready;
  if (place_ == Place::Pool) pool_->enqueue(shared_from_this());
}

void RunningJob::reconsider() {
  if (phase_ == Phase::Paused &&
      (paused_until_ == Async::Until::Room ? has_room() : std::exchange(woken_, false)))
    make_ready();
  changed_.notify_all();
}

void RunningJob::cancel() {
  const auto alive = shared_from_this();  // The listener may drop the handle that made this call.
  stop_.request_stop();
  std::unique_lock lock(mutex_);
  woken_ = true;
  reconsider();
  if (place_ == Place::Pool && phase_ == Phase::Ready && !started_) {
    // End the job here, so that it need not wait for a worker.
    pool_->dequeue(*this);
    take_turn(lock);
  }
}

void RunningJob::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  reconsider();
}

void RunningJob::never_pause() {
  const std::lock_guard lock(mutex_);
  ++joiners_;
  reconsider();
}

bool RunningJob::emit(Item item) {
  if (listened_to_) return deliver(item);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return has_room() || phase_ == Phase::Ended; });
  if (stop_.stop_requested() || phase_ == Phase::Ended) return false;
  buffer_.push_back(std::move(item));
  changed_.notify_all();
  return true;
}

bool RunningJob::deliver(const Item& item) {
  const std::lock_guard lock(receiver_mutex_);
  if (!receiver_ || stop_.stop_requested()) return false;
  try {
    receiver_->receive(item);
    return true;
  } catch (...) {
    record_failure();
  }
  cancel();
  return false;
}

Item RunningJob::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !buffer_.empty() || phase_ == Phase::Ended; });
  if (buffer_.empty()) return nullptr;
  Item item = std::move(buffer_.front());
  buffer_.pop_front();
  reconsider();
  return item;
}

const Outcome* RunningJob::join(std::optional<Seconds> timeout) {
  if (std::ranges::find(entered, this) != entered.end())
    fail(ErrorCode::InvalidArgument, "job {} cannot join itself: it would wait for ever.", id_);
  // A longer time would overflow the clock.
  constexpr Seconds kLongest = std::chrono::years(100);
  const auto ended = [&] { return phase_ == Phase::Ended; };
  std::unique_lock lock(mutex_);
  ++joiners_;
  reconsider();
  changed_.wait_for(lock, std::clamp(timeout.value_or(kLongest), Seconds(0), kLongest), ended);
  --joiners_;
  return ended() ? &outcome_ : nullptr;
}

void RunningJob::abandon() {
  cancel();
  if (!listened_to_ || std::ranges::find(entered, this) != entered.end()) return;
  if (!runs_here(*pool_)) {
    join(std::nullopt);
    return;
  }
  // The job may need this very worker to end, so only its listener is ended now.
  const std::lock_guard lock(receiver_mutex_);
  try {
    if (receiver_) std::exchange(receiver_, nullptr)->finish({.reason = FinishReason::Cancelled});
  } catch (...) {
    record_failure();
  }
}

}  // namespace godwit::jobs::detail
