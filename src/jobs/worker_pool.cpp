#include "jobs/worker_pool.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "jobs/running_job.hpp"

namespace godwit::jobs::detail {

WorkerPool::WorkerPool(const Limits& limits) : limits_(limits) {
  if (limits.workers < 1 || limits.jobs < 1 || limits.buffered_items < 1) {
    fail(ErrorCode::InvalidArgument,
         "expected limits of 1 or more, but got {} workers, {} jobs and {} buffered items.",
         limits.workers, limits.jobs, limits.buffered_items);
  }
  try {
    for (int i = 0; i < limits.workers; ++i) workers_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop_workers();
    fail(ErrorCode::OutOfMemory, "cannot start {} workers: {}. Ask for fewer.", limits.workers,
         error.what());
  }
}

WorkerPool::~WorkerPool() { stop_workers(); }

void WorkerPool::admit(const std::shared_ptr<RunningJob>& job) {
  const std::lock_guard lock(mutex_);
  if (closed_) {
    fail(ErrorCode::InvalidArgument,
         "the job cannot start: its Inference was destroyed, or gave its model back.");
  }
  if (std::ssize(unfinished_) >= limits_.jobs) {
    fail(ErrorCode::Busy,
         "{} jobs are unfinished, which is the limit. Try again later, or raise Limits::jobs.",
         limits_.jobs);
  }
  unfinished_.emplace(job->id(), job);
}

void WorkerPool::enqueue(std::shared_ptr<RunningJob> job) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(job));
  has_work_.notify_one();
}

void WorkerPool::dequeue(const RunningJob& job) {
  const std::lock_guard lock(mutex_);
  std::erase_if(queue_, [&](const auto& queued) { return queued.get() == &job; });
}

void WorkerPool::retire(const RunningJob& job) {
  const std::lock_guard lock(mutex_);
  unfinished_.erase(job.id());
  if (unfinished_.empty()) all_ended_.notify_all();
}

void WorkerPool::close(Unfinished unfinished) {
  if (RunningJob::runs_here(*this)) {
    fail(ErrorCode::InvalidArgument,
         "a job cannot take back its own model, since it would wait for itself.");
  }
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto jobs = unfinished_;
  lock.unlock();
  // The latest first, so that no queued job starts on a worker that a cancel has freed.
  std::for_each(jobs.rbegin(), jobs.rend(), [&](const auto& job) {
    unfinished == Unfinished::Cancel ? job.second->cancel() : job.second->never_pause();
  });
  lock.lock();
  all_ended_.wait(lock, [&] { return unfinished_.empty(); });
  lock.unlock();
  stop_workers();
}

void WorkerPool::work() {
  for (;;) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const std::shared_ptr<RunningJob> job = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    job->advance();
  }
}

void WorkerPool::stop_workers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
}

std::shared_ptr<WorkerPool> open_pool(const Limits& limits) {
  return std::make_shared<WorkerPool>(limits);
}

void close_pool(WorkerPool& pool, Unfinished unfinished) { pool.close(unfinished); }

}  // namespace godwit::jobs::detail
