#pragma once

#include <chrono>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "godwit/jobs/listeners.hpp"

namespace godwit::jobs {

/// A spawned job. Destroying the handle cancels the job. It is thread-safe, and may outlive its
/// Inference.
class [[nodiscard]] Handle {
 public:
  explicit Handle(std::shared_ptr<detail::Control> job) : job_(std::move(job)) {}
  Handle(Handle&& other) noexcept = default;
  Handle& operator=(Handle&& other) noexcept {
    const Handle dropped(std::exchange(job_, std::exchange(other.job_, nullptr)));
    return *this;
  }
  ~Handle() {
    if (job_) job_->abandon();
  }

  /// Unique in the process.
  [[nodiscard]] std::uint64_t id() const { return job_->id(); }
  /// A job that has not started never does. Items emitted so far stay readable.
  void cancel() const { job_->cancel(); }

  /// Waits for the job to end, and may be called repeatedly. While it waits, a full buffer does not
  /// pause the job. The items stay readable.
  Outcome join() const { return *job_->join(std::nullopt); }
  /// Returns nothing if the time runs out. The job then continues.
  std::optional<Outcome> join(std::chrono::duration<double> timeout) const {
    const Outcome* outcome = job_->join(timeout);
    return outcome ? std::optional(*outcome) : std::nullopt;
  }

 protected:
  [[nodiscard]] detail::Control& job() const { return *job_; }

 private:
  std::shared_ptr<detail::Control> job_;
};

/// A handle from which the items are pulled, with next() or a range-for.
template <class T>
class [[nodiscard]] Stream : public Handle {
 public:
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Stream& stream) : stream_(&stream) { ++*this; }

    T& operator*() const { return *item_; }
    /// At the end, throws the job's error if it has one.
    Iterator& operator++() {
      item_ = std::static_pointer_cast<T>(stream_->job().next());
      if (item_) return *this;
      if (const Outcome outcome = stream_->join(); outcome.error) throw Error(*outcome.error);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !item_; }

   private:
    Stream* stream_;
    std::shared_ptr<T> item_;
  };

  using Handle::Handle;

  /// Waits for an item. Returns nothing at the end, and join() then gives the reason.
  std::optional<T> next() {
    const detail::Item item = job().next();
    return item ? std::optional<T>(std::move(*static_cast<T*>(item.get()))) : std::nullopt;
  }

  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() { return {}; }
};

/// A handle whose items go to a listener. Its destructor also waits for the job to end, since the
/// listener may refer to the caller's variables. Inside a job of the same Inference, it does not
/// wait.
template <class Result>
class [[nodiscard]] Listening : public Handle {
 public:
  Listening(std::shared_ptr<detail::Control> job,
            std::shared_ptr<detail::ReceiverWith<Result>> receiver)
      : Handle(std::move(job)), receiver_(std::move(receiver)) {}

  /// Joins, and returns the listener's result. It may be called repeatedly, by one thread at a
  /// time.
  Finished<Result>& result() & {
    if (!finished_) {
      Outcome outcome = join();
      finished_.emplace(std::move(outcome), std::move(receiver_->result));
    }
    return *finished_;
  }
  Finished<Result> result() && { return std::move(result()); }

 private:
  std::shared_ptr<detail::ReceiverWith<Result>> receiver_;
  std::optional<Finished<Result>> finished_;
};

}  // namespace godwit::jobs
