#include "server/core/task_thread.hpp"

#include "base/error.hpp"

namespace godwit::server {

TaskThread::TaskThread(std::function<bool()> poll)
    : poll_(std::move(poll)), thread_([this] { work(); }) {}

TaskThread::~TaskThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void TaskThread::add(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  changed_.notify_one();
}

void TaskThread::check_running() const {
  if (stopping_) fail(ErrorCode::Busy, "the server is stopping.");
}

void TaskThread::work() {
  for (bool polls = false;; polls = poll_()) {
    std::unique_lock lock(mutex_);
    const auto has_work = [this] { return stopping_ || !tasks_.empty(); };
    if (!polls) changed_.wait(lock, has_work);
    if (!changed_.wait_for(lock, kPollTime, has_work)) continue;
    if (stopping_) return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace godwit::server
