#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace godwit::jobs {

/// What an asynchronous handler returns. Such a handler is a coroutine that awaits its Waker or
/// OutStream::room(), and holds no thread while it waits.
class Async {
 public:
  enum class Until { Woken, Room };

  /// The only type that a handler can await.
  struct Pause : std::suspend_always {
    Until until = Until::Woken;
  };

  struct promise_type {  // NOLINT(readability-identifier-naming)
    Until until = Until::Woken;
    std::exception_ptr error;

    Async get_return_object() { return Async(Frame::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always await_transform(Pause pause) {
      until = pause.until;
      return {};
    }
    void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }
  };

  /// An Async that is already finished.
  Async() = default;
  Async(Async&& other) noexcept : frame_(std::exchange(other.frame_, {})) {}
  Async& operator=(Async&& other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~Async() {
    if (frame_) frame_.destroy();
  }

  /// Runs the handler to its next pause. Returns false at its end, and rethrows its exception.
  bool resume() {
    if (!frame_) return false;
    frame_.resume();
    if (frame_.promise().error) std::rethrow_exception(frame_.promise().error);
    return !frame_.done();
  }
  [[nodiscard]] Until paused_until() const { return frame_.promise().until; }

 private:
  using Frame = std::coroutine_handle<promise_type>;

  explicit Async(Frame frame) : frame_(frame) {}

  Frame frame_;
};

}  // namespace godwit::jobs
