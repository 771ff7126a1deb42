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

/// Threads for work that would hold up a connection's thread, first come first served. If slow
/// tasks hold them all, more are started, up to a limit, so that quick ones get past.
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
