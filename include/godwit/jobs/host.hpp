#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "godwit/error.hpp"

namespace godwit::jobs {

/// Owns a model, and lends it to one caller at a time.
template <class M>
class Host {
 public:
  explicit Host(std::unique_ptr<M> model) : model_(std::move(model)) {}

  template <class Action>
  auto lend(Action&& action) {
    const Turn turn(*this);
    if (!model_) {
      throw Error(ErrorCode::InvalidArgument,
                  "the model is gone: its Inference was destroyed, or gave it back.");
    }
    return std::invoke(std::forward<Action>(action), *model_);
  }

  /// Null if the model has been taken already.
  std::unique_ptr<M> take() {
    const Turn turn(*this);
    return std::move(model_);
  }

 private:
  class Turn {
   public:
    explicit Turn(Host& host) : host_(host) {
      if (host.borrower_ == std::this_thread::get_id()) {
        throw Error(ErrorCode::InvalidArgument,
                    "this thread has the model already, and would wait for itself. "
                    "Use the reference that the outer submit() gave.");
      }
      host.mutex_.lock();
      host.borrower_ = std::this_thread::get_id();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      host_.borrower_ = std::thread::id();
      host_.mutex_.unlock();
    }

   private:
    Host& host_;
  };

  std::mutex mutex_;
  std::atomic<std::thread::id> borrower_;
  std::unique_ptr<M> model_;
};

/// Gives access to a hosted model. Thread-safe.
template <class M>
class ModelAccessor {
 public:
  explicit ModelAccessor(std::shared_ptr<Host<M>> host) : host_(std::move(host)) {}

  /// Waits for the model to be free, calls `action(M&)` on this thread, and returns its result.
  template <class Action>
  auto submit(Action&& action) const {
    return host_->lend(std::forward<Action>(action));
  }

 private:
  std::shared_ptr<Host<M>> host_;
};

}  // namespace godwit::jobs
