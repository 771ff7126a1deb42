#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace godwit {

/// Persistent workers for short parallel loops. They spin briefly after a loop, since the next one
/// is usually microseconds away, and then sleep. A pool of one starts no thread.
class ThreadPool {
 public:
  /// `threads` counts the caller, who takes part in every loop.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int size() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls `body(task, thread)` for every task in [0, tasks), with `thread` in [0, size()), and
  /// returns when all are done. If some throw, one of their exceptions is rethrown. Loops started
  /// from several threads take turns; a body must not start one.
  template <class Body>
  void run(std::int64_t tasks, const Body& body) {
    run_erased(tasks, &body, [](const void* context, std::int64_t task, int thread) {
      (*static_cast<const Body*>(context))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* context, std::int64_t task, int thread);

  void run_erased(std::int64_t tasks, const void* context, Call call);
  void take_tasks(int thread);
  void work(int thread);
  void stop();

  std::mutex turn_;
  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::int64_t tasks_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> stopping_ = false;

  // A loop waits for its tasks rather than for the workers, so a worker that was descheduled
  // between loops delays nothing.
  alignas(64) std::atomic<std::uint32_t> round_ = 0;
  alignas(64) std::atomic<std::int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<std::int64_t> unfinished_ = 0;

  std::vector<std::thread> workers_;
};

}  // namespace godwit
