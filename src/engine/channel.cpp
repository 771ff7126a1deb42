#include "engine/channel.hpp"

#include <utility>

namespace godwit {
namespace {

std::uint64_t next_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

Generation::Channel::Channel(Tokens prompt, std::size_t capacity, std::shared_ptr<Wakeup> scheduler)
    : id_(next_id()),
      prompt_(std::move(prompt)),
      capacity_(capacity),
      scheduler_(std::move(scheduler)) {}

void Generation::Channel::push(Event event) {
  std::function<void()> wake;
  {
    const std::lock_guard lock(mutex_);
    if (std::holds_alternative<Outcome>(event)) closed_ = true;
    events_.push_back(std::move(event));
    if (events_.size() >= capacity_) full_ = true;
    wake = std::exchange(wake_, {});
  }
  arrived_.notify_one();
  if (!wake) return;
  try {
    wake();
  } catch (...) {
    // A reader that cannot be woken will never read, and must not take other requests with it.
    cancelled_ = true;
    scheduler_->signal();
  }
}

std::optional<Event> Generation::Channel::take() {
  if (events_.empty()) return std::nullopt;
  std::optional<Event> event = std::move(events_.front());
  events_.pop_front();
  if (full_ && events_.size() <= capacity_ / 2) {
    full_ = false;
    scheduler_->signal();
  }
  return event;
}

Generation::Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Generation::Generation(Generation&& other) noexcept = default;

Generation& Generation::operator=(Generation&& other) noexcept {
  const Generation dropped(std::exchange(channel_, std::exchange(other.channel_, nullptr)));
  return *this;
}

Generation::~Generation() {
  if (!channel_) return;
  cancel();
  std::function<void()> unwanted;  // Destroyed outside the lock.
  const std::lock_guard lock(channel_->mutex_);
  unwanted.swap(channel_->wake_);
}

std::uint64_t Generation::id() const { return channel_->id_; }

const Tokens& Generation::prompt_tokens() const { return channel_->prompt(); }

std::size_t Generation::prefilled_tokens() const { return channel_->prefilled_; }

void Generation::cancel() const {
  if (!channel_->closed_ && !channel_->cancelled_.exchange(true)) channel_->scheduler_->signal();
}

std::optional<Event> Generation::next() {
  std::unique_lock lock(channel_->mutex_);
  channel_->arrived_.wait(lock, [&] { return channel_->closed_ || !channel_->events_.empty(); });
  return channel_->take();
}

std::optional<Event> Generation::poll() {
  const std::lock_guard lock(channel_->mutex_);
  return channel_->take();
}

void Generation::when_ready(std::function<void()> wake) {
  std::unique_lock lock(channel_->mutex_);
  if (!channel_->events_.empty()) {
    lock.unlock();
    wake();
  } else if (!channel_->closed_) {
    wake.swap(channel_->wake_);
  }
}

Result Generation::collect() {
  Result result;
  while (std::optional<Event> event = next()) result.add(std::move(*event));
  return result;
}

}  // namespace godwit
