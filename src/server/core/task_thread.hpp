#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace godwit::server {

/// A thread that runs long tasks in order.
class TaskThread {
 public:
  /// A task must not throw.
  using Task = std::function<void()>;

  static constexpr std::chrono::milliseconds kPollTime{5};

  /// `poll` runs after each task, and again every kPollTime for as long as it returns true.
  explicit TaskThread(std::function<bool()> poll = [] { return false; });
  TaskThread(const TaskThread&) = delete;
  TaskThread& operator=(const TaskThread&) = delete;
  /// Waits for the running task, and drops the others.
  ~TaskThread();

  void add(Task task);
  /// Whether the running task should end soon.
  [[nodiscard]] bool stopping() const { return stopping_; }
  /// Throws Busy if so.
  void check_running() const;

 private:
  void work();

  const std::function<bool()> poll_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace godwit::server
