#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "godwit/generation.hpp"
#include "godwit/request.hpp"

namespace godwit {

/// Tells a scheduler that something has changed, without waiting for it.
class Doorbell {
 public:
  void ring() {
    rung_ = true;
    rung_.notify_one();
  }
  /// Whether it has rung since the last call.
  bool answer() { return rung_.exchange(false); }
  void wait() const { rung_.wait(false); }

 private:
  std::atomic<bool> rung_ = false;
};

/// Carries a request's events from the scheduler to its reader, and a cancel the other way.
class Generation::Channel {
 public:
  Channel(Tokens prompt, std::size_t capacity, std::shared_ptr<Doorbell> scheduler);

  [[nodiscard]] const Tokens& prompt() const { return prompt_; }
  [[nodiscard]] bool cancelled() const { return cancelled_; }
  /// Asks for a pause: from when the buffer fills until half of it has been read.
  [[nodiscard]] bool full() const { return full_; }
  /// Never waits for the reader, and never drops an event.
  void push(Event event);

 private:
  friend class Generation;

  std::optional<Event> take();

  const std::uint64_t id_;
  const Tokens prompt_;
  const std::size_t capacity_;
  const std::shared_ptr<Doorbell> scheduler_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> full_ = false;
  std::atomic<bool> closed_ = false;  ///< The Outcome has been pushed.

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Event> events_;
  std::function<void()> wake_;
};

}  // namespace godwit
