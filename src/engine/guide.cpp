#include "engine/guide.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace godwit {
namespace {

/// More than most machines have cores, so that quick constraints pass a few slow ones.
constexpr std::size_t kMostThreads = 16;
/// Its cursors may be waiting for one another, however many requests they are of.
constexpr std::size_t kMostForOneConstraint = 2;

void step(Guide& guide) {
  if (guide.token) {
    guide.complete = guide.cursor->accept(*guide.token);
  } else {
    guide.cursor = guide.constraint->start();
  }
  if (guide.complete) return;
  guide.must_finish = guide.cursor->must_finish();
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
    const bool must_wait = serving_.count(guide->constraint.get()) >= kMostForOneConstraint;
    queue_.push_back(std::move(guide));
    if (must_wait) return;  // One of those workers takes it next.
    if (threads_.size() < std::min(serving_.size() + queue_.size(), kMostThreads))
      threads_.emplace_back([this] { work(); });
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
    auto next = queue_.end();
    posted_.wait(lock, [&] {
      next = std::ranges::find_if(queue_, [this](const auto& guide) {
        return serving_.count(guide->constraint.get()) < kMostForOneConstraint;
      });
      return stopping_ || next != queue_.end();
    });
    if (stopping_) return;
    const std::shared_ptr<Guide> guide = std::move(*next);
    queue_.erase(next);
    if (guide.use_count() == 1) continue;  // Its track is gone.
    const auto entry = serving_.insert(guide->constraint.get());
    lock.unlock();
    try {
      step(*guide);
    } catch (...) {
      guide->failure = std::current_exception();
    }
    lock.lock();
    serving_.erase(entry);
    guide->busy = false;
    finished_.notify_one();
    scheduler_->ring();
  }
}

}  // namespace godwit
