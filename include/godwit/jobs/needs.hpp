#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "godwit/jobs/core.hpp"
#include "godwit/jobs/host.hpp"

// The types of a handler's parameters, in any order and each at most once. Besides these it may
// take a ModelAccessor<M>, a std::optional<State<S>>, and an Outcome& in which to report its usage.

namespace godwit::jobs {

/// What was given to infer().
template <class T>
struct In {
  T value;
};

/// What was given to with_state(). A job that lacks it does not compile.
template <class S>
struct State {
  S value;
};

/// What was given to with_devices(), in its order.
using Devices = std::vector<std::string>;

using CancelToken = std::stop_token;

/// Where a handler puts its items. It is thread-safe, and stays valid after the job has ended.
template <class T>
class OutStream {
 public:
  explicit OutStream(std::shared_ptr<detail::Control> job) : job_(std::move(job)) {}

  /// Waits while the job's buffer is full. Once the job is cancelled or over, it drops the item and
  /// returns false.
  bool emit(T item) const { return job_->emit(std::make_shared<T>(std::move(item))); }

  /// After `co_await out.room()`, an emit() does not wait. Other jobs get a turn meanwhile.
  [[nodiscard]] Async::Pause room() const { return {{}, Async::Until::Room}; }

 private:
  std::shared_ptr<detail::Control> job_;
};

/// Resumes an asynchronous handler. Thread-safe.
class Waker {
 public:
  explicit Waker(const std::shared_ptr<detail::Control>& job) : job_(job) {}

  void operator()() const {
    if (const auto job = job_.lock()) job->wake();
  }

  /// `co_await waker.woken()` resumes once the waker has been called since the last resumption.
  /// Cancellation also resumes it, so check your condition again afterwards.
  [[nodiscard]] Async::Pause woken() const { return {{}, Async::Until::Woken}; }

 private:
  std::weak_ptr<detail::Control> job_;
};

}  // namespace godwit::jobs
