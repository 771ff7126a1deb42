#include "engine/guide.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace godwit {
namespace {

/// More than most machines have cores, so that quick constraints pass a few slow ones.
constexpr std::size_t kMostThreads = 16;

void step(Guide& guide) {
  if (guide.token) {
    guide.complete = guide.cursor->accept(*guide.token);
  } else {
    guide.cursor = guide.constraint->start();
  }
  if (guide.complete) return;
  guide.mask = guide.cursor->allowed();
  if (guide.mask && std::ranges::all_of(*guide.mask, [](auto word) { return word == 0; })) {
    fail(ErrorCode::InvalidArgument,
         "the constraint has reached a dead end: it is not complete, and allows no token. Check "
         "that the model's vocabulary can spell what it asks for.");
  }
}

}  // namespace

GuideWorkers::~GuideWorkers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void GuideWorkers::advance(std::shared_ptr<Guide> guide, std::optional<TokenId> token) {
  guide->token = token;
  guide->busy = true;
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(guide));
    if (idle_ < queue_.size() && threads_.size() < kMostThreads) {
      threads_.emplace_back([this] { work(); });
      ++idle_;
    }
  }
  posted_.notify_one();
}

void GuideWorkers::wait(const Guide& guide, std::chrono::steady_clock::time_point deadline) {
  if (!guide.busy) return;
  std::unique_lock lock(mutex_);
  finished_.wait_until(lock, deadline, [&] { return !guide.busy; });
}

void GuideWorkers::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    posted_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const std::shared_ptr<Guide> guide = std::move(queue_.front());
    queue_.pop_front();
    --idle_;
    lock.unlock();
    try {
      step(*guide);
    } catch (...) {
      guide->failure = std::current_exception();
    }
    lock.lock();
    ++idle_;
    guide->busy = false;
    finished_.notify_one();
    scheduler_->ring();
  }
}

}  // namespace godwit
