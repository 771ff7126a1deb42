#include "server/http/workers.hpp"

namespace godwit::http {

Workers::Workers(int threads, std::size_t most_waiting) : most_waiting_(most_waiting) {
  for (int i = 0; i < threads; ++i) add_thread();
}

void Workers::add_thread() {
  threads_.emplace_back([this] {
    while (const std::function<void()> task = take()) task();
  });
}

Workers::~Workers() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

bool Workers::add(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (waiting_.size() >= most_waiting_) return false;
  waiting_.push_back(std::move(task));
  constexpr std::size_t kMostThreads = 64;
  constexpr std::chrono::milliseconds kPatience(20);
  const bool stuck = idle_ == 0 && Clock::now() - last_taken_ > kPatience;
  if (stuck && !stopping_ && threads_.size() < kMostThreads) add_thread();
  changed_.notify_one();
  return true;
}

std::function<void()> Workers::take() {
  std::unique_lock lock(mutex_);
  ++idle_;
  changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
  --idle_;
  last_taken_ = Clock::now();
  if (stopping_) return nullptr;
  std::function<void()> task = std::move(waiting_.front());
  waiting_.pop_front();
  return task;
}

}  // namespace godwit::http
