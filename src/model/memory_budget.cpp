#include "model/memory_budget.hpp"

#include <algorithm>
#include <map>

namespace godwit {

MemoryBudget& MemoryBudget::of(const Device& device) {
  static std::mutex mutex;
  // Never destroyed, since an engine may outlive the statics.
  static auto* const budgets = new std::map<std::string, MemoryBudget>;
  const std::lock_guard lock(mutex);
  return (*budgets)[device.info().id];
}

std::uint64_t MemoryBudget::held() const {
  const std::lock_guard lock(mutex_);
  std::uint64_t bytes = 0;
  for (const Share* share : shares_) bytes += share->held_;
  return bytes;
}

std::uint64_t MemoryBudget::weights_beside(const Weight* weights) const {
  const std::lock_guard lock(mutex_);
  std::vector<const Weight*> counted{weights};
  std::uint64_t bytes = 0;
  for (const Share* share : shares_) {
    if (std::ranges::count(counted, share->weights_) > 0) continue;
    counted.push_back(share->weights_);
    bytes += share->weight_bytes_;
  }
  return bytes;
}

void MemoryBudget::ask_all(std::uint64_t bytes) {
  for (Share* share : shares_) {
    share->wanted_ = std::max(share->wanted_.load(), bytes);
    share->wake_();
  }
}

MemoryBudget::Share::Share(const Device& device, const Weight* weights, std::uint64_t weight_bytes,
                           std::function<void()> wake)
    : device_(device),
      budget_(of(device)),
      weights_(weights),
      weight_bytes_(weight_bytes),
      wake_(std::move(wake)) {
  const std::lock_guard lock(budget_.mutex_);
  budget_.shares_.push_back(this);
}

MemoryBudget::Share::~Share() {
  const std::lock_guard lock(budget_.mutex_);
  budget_.shares_.remove(this);
  budget_.answered_.notify_all();
}

std::uint64_t MemoryBudget::Share::lacking(std::uint64_t bytes) const {
  bytes += budget_.claimed_;
  return bytes - std::min(bytes, device_.available_memory());
}

void MemoryBudget::Share::ask(std::uint64_t bytes, Time until) {
  const std::lock_guard lock(budget_.mutex_);
  short_until_ = until;
  budget_.ask_all(bytes);
}

void MemoryBudget::Share::answer(std::uint64_t wanted) {
  const std::lock_guard lock(budget_.mutex_);
  if (wanted_ == wanted) wanted_ = 0;
  budget_.answered_.notify_all();
}

bool MemoryBudget::Share::anyone_is_short() const {
  const Time now = Time::clock::now();
  const std::lock_guard lock(budget_.mutex_);
  return std::ranges::any_of(budget_.shares_,
                             [&](const Share* share) { return share->short_until_ > now; });
}

bool MemoryBudget::Share::exceeds_one_short(std::uint64_t margin) const {
  const Time now = Time::clock::now();
  const std::lock_guard lock(budget_.mutex_);
  return std::ranges::any_of(budget_.shares_, [&](const Share* share) {
    return share->short_until_ > now && share->batch_ + margin < batch_;
  });
}

MemoryBudget::Claim::Claim(const Device& device, std::uint64_t bytes)
    : budget_(of(device)), left_(bytes) {
  constexpr std::chrono::seconds kLongestStep(10);
  const std::uint64_t free = device.available_memory();
  const bool can_be_met = free < bytes && free + budget_.held() >= bytes;
  budget_.claimed_ += bytes;
  if (!can_be_met) return;
  std::unique_lock lock(budget_.mutex_);
  budget_.ask_all(1);
  budget_.answered_.wait_for(lock, kLongestStep, [&] {
    return std::ranges::all_of(budget_.shares_, [](const Share* one) { return one->wanted_ == 0; });
  });
}

void MemoryBudget::Claim::took(std::uint64_t bytes) {
  bytes = std::min(bytes, left_);
  left_ -= bytes;
  budget_.claimed_ -= bytes;
}

}  // namespace godwit
