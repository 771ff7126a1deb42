#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace godwit::http {

/// Threads for work that would hold up a connection's thread, first come first served.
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
  /// Null once stopping.
  std::function<void()> take();

  std::size_t most_waiting_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace godwit::http
