#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "godwit/generation.hpp"
#include "godwit/request.hpp"

namespace godwit {

/// Wakes the scheduler's thread, without waiting for it.
class Wakeup {
 public:
  void signal() {
    if (signalled_.exchange(true)) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_one();
  }
  /// Clears the signal, and returns whether it was set.
  bool reset() { return signalled_.exchange(false); }
  void wait(std::optional<std::chrono::steady_clock::time_point> deadline) {
    std::unique_lock lock(mutex_);
    const auto is_set = [this] { return signalled_.load(); };
    if (!deadline) return changed_.wait(lock, is_set);
    changed_.wait_until(lock, *deadline, is_set);
  }

 private:
  std::atomic<bool> signalled_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// Carries a request's events from the scheduler to its reader, and a cancel the other way.
class Generation::Channel {
 public:
  Channel(Tokens prompt, std::size_t capacity, std::shared_ptr<Wakeup> scheduler);

  /// Rises with the order of submission.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const Tokens& prompt() const { return prompt_; }
  [[nodiscard]] bool cancelled() const { return cancelled_; }
  /// Backpressure: true from when the buffer fills until half of it has been read.
  [[nodiscard]] bool full() const { return full_; }
  /// Never waits for the reader, and never drops an event.
  void push(Event event);
  void note_prefilled(std::size_t tokens) { prefilled_ = tokens; }

 private:
  friend class Generation;

  std::optional<Event> take();

  const std::uint64_t id_;
  const Tokens prompt_;
  const std::size_t capacity_;
  const std::shared_ptr<Wakeup> scheduler_;
  std::atomic<std::size_t> prefilled_ = 0;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> full_ = false;
  std::atomic<bool> closed_ = false;  ///< The Outcome has been pushed.

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Event> events_;
  std::function<void()> wake_;
};

}  // namespace godwit
