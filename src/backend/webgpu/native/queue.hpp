#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <optional>
#include <variant>

#include "backend/webgpu/native/session.hpp"

namespace godwit::webgpu {

/// Encodes, submits and reads back on its own thread. That spares the scheduling thread about a
/// millisecond of encoding per step, and wgpu completes a read-back only while it is polled.
class Queue {
 public:
  struct Write {
    Range to;
    std::vector<std::byte> bytes;
  };
  struct Read {
    std::vector<Range> ranges;
    Gpu::Receiver receiver;
  };
  using Task = std::variant<Write, std::vector<Copy>, std::shared_ptr<Commands>, Read>;

  explicit Queue(std::shared_ptr<NativeSession> session) : session_(std::move(session)) {}

  void post(Task task);
  void wait(const std::function<bool()>& done);

  /// The thread's work. It returns when all is done after stop(), or the session has ended.
  void work();
  void stop();

 private:
  struct Reading {
    Gpu::Receiver receiver;
    std::uint64_t bytes = 0;
    Range staging;
    bool requested = false;
    std::optional<WGPUMapAsyncStatus> status;
  };

  /// Returns false once stopped and idle.
  bool await_work();
  std::optional<Task> take_task();

  void perform(Write& write);
  void perform(const std::vector<Copy>& copies);
  void perform(const std::shared_ptr<Commands>& commands);
  void perform(Read& read);

  std::shared_ptr<Encoded> encode(const std::function<void(WGPUCommandEncoder)>& record);
  std::shared_ptr<Encoded> encode(const Commands& commands);
  void encode_ahead();
  Range take_staging(std::uint64_t bytes);
  void submit();
  void poll();
  void deliver();
  void fail_all();
  void guard(const std::function<void()>& call);
  void announce();

  std::shared_ptr<NativeSession> session_;

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable delivered_;
  std::deque<Task> tasks_;
  bool stopping_ = false;

  // Used only by the worker thread.
  std::vector<std::shared_ptr<Encoded>> encoded_;
  std::deque<std::weak_ptr<Commands>> spent_;
  std::list<Reading> readings_;
  std::vector<Range> spare_staging_;
  bool running_ = false;
  std::chrono::steady_clock::time_point last_event_;
};

}  // namespace godwit::webgpu
