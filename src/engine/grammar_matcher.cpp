#include "engine/grammar_matcher.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace godwit {
namespace {

/// More than most machines have cores, so that quick constraints pass a few slow ones.
constexpr std::size_t kMostThreads = 16;
/// The cursors of one constraint may share a lock, so more threads would only wait for each other.
constexpr std::size_t kMostForOneConstraint = 2;

void step(GrammarMatcher& matcher) {
  if (matcher.token) {
    matcher.complete = matcher.cursor->accept(*matcher.token);
  } else {
    matcher.cursor = matcher.constraint->start();
  }
  if (matcher.complete) return;
  matcher.mask = matcher.cursor->allowed();
  if (matcher.mask && std::ranges::all_of(*matcher.mask, [](auto word) { return word == 0; })) {
    fail(ErrorCode::InvalidArgument,
         "the constraint has reached a dead end: it is not complete, and allows no token. Check "
         "that the model's vocabulary can spell what it asks for.");
  }
  if (matcher.wants_forced_text) matcher.forced_text = matcher.cursor->forced_text();
}

}  // namespace

MatcherWorkers::~MatcherWorkers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void MatcherWorkers::advance(std::shared_ptr<GrammarMatcher> matcher,
                             std::optional<TokenId> token) {
  matcher->token = token;
  matcher->busy = true;
  {
    const std::lock_guard lock(mutex_);
    const bool must_wait = serving_.count(matcher->constraint.get()) >= kMostForOneConstraint;
    queue_.push_back(std::move(matcher));
    if (must_wait) return;  // One of those workers takes it next.
    if (threads_.size() < std::min(serving_.size() + queue_.size(), kMostThreads))
      threads_.emplace_back([this] { work(); });
  }
  posted_.notify_one();
}

void MatcherWorkers::wait(const GrammarMatcher& matcher,
                          std::chrono::steady_clock::time_point deadline) {
  if (!matcher.busy) return;
  std::unique_lock lock(mutex_);
  finished_.wait_until(lock, deadline, [&] { return !matcher.busy; });
}

void MatcherWorkers::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    auto next = queue_.end();
    posted_.wait(lock, [&] {
      next = std::ranges::find_if(queue_, [this](const auto& matcher) {
        return serving_.count(matcher->constraint.get()) < kMostForOneConstraint;
      });
      return stopping_ || next != queue_.end();
    });
    if (stopping_) return;
    const std::shared_ptr<GrammarMatcher> matcher = std::move(*next);
    queue_.erase(next);
    if (matcher.use_count() == 1) continue;  // Its sequence is gone.
    const auto entry = serving_.insert(matcher->constraint.get());
    lock.unlock();
    try {
      step(*matcher);
    } catch (...) {
      matcher->failure = std::current_exception();
    }
    lock.lock();
    serving_.erase(entry);
    matcher->busy = false;
    finished_.notify_one();
    scheduler_->signal();
  }
}

}  // namespace godwit
