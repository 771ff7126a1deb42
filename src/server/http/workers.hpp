#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace godwit::http {

/// A first-in, first-out thread pool for work that would block a connection's thread. If slow tasks
/// occupy every thread, it starts more, up to a limit, so that quick tasks are not held up.
class Workers {
 public:
  Workers(int threads, std::size_t most_waiting);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  /// Waits for the tasks that have begun, and drops the rest.
  ~Workers();

  /// False if too many are waiting. The task must not throw.
  bool add(std::function<void()> task);

 private:
  using Clock = std::chrono::steady_clock;

  void add_thread();
  /// Null once stopping.
  std::function<void()> take();

  std::size_t most_waiting_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  int idle_ = 0;
  Clock::time_point last_taken_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace godwit::http
