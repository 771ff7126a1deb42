#include "engine/slot_memory.hpp"

#include <algorithm>
#include <utility>

#include "model/fit.hpp"

namespace godwit {
namespace {

constexpr std::chrono::milliseconds kRetryTime(50);
/// An engine counts as short for so long after it last asked.
constexpr std::chrono::seconds kShortTime(1);
constexpr std::chrono::seconds kIdleTime(30);

}  // namespace

SlotMemory::SlotMemory(Runtime& runtime, const LoadedModel& model, const Sizing& sizing,
                       std::shared_ptr<Wakeup> wakeup)
    : runtime_(runtime),
      sizing_(sizing),
      share_(*model.device, model.identity(), memory_need(model, {}).weights,
             [wakeup = std::move(wakeup)] { wakeup->signal(); }),
      keeps_memory_(runtime.committed_bytes() == 0) {}

void SlotMemory::report() {
  const std::uint64_t held = runtime_.committed_bytes();
  share_.set_held(held, std::min(held, runtime_.committed_slots() * sizing_.state_bytes));
}

bool SlotMemory::commit(int slot, std::uint64_t leaving) {
  if (share_.lacking(sizing_.state_bytes + leaving) > 0) return false;
  try {
    runtime_.commit(slot);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return false;
  }
  report();
  return true;
}

bool SlotMemory::commit_for_sequence(int slot) {
  if (runtime_.is_committed(slot)) return true;
  const Clock::time_point now = Clock::now();
  if (now < retry_sequences_) return false;
  if (commit(slot, sizing_.reserve_bytes)) return true;
  retry_sequences_ = now + kRetryTime;
  // Asking for twice the batch each time takes few rounds.
  share_.ask(2 * sizing_.reserve_bytes + runtime_.committed_slots() * sizing_.state_bytes,
             now + kShortTime);
  return false;
}

bool SlotMemory::commit_if_ample(int slot, std::uint64_t leaving) {
  if (runtime_.is_committed(slot)) return true;
  const Clock::time_point now = Clock::now();
  if (now < retry_others_) return false;
  if (!share_.anyone_is_short() && commit(slot, leaving)) return true;
  retry_others_ = now + kRetryTime;
  return false;
}

bool SlotMemory::should_yield() const { return share_.exceeds_one_short(2 * sizing_.state_bytes); }

void SlotMemory::note_cramped(const StepBudget& budget) {
  cramped_ = budget;
  cramped_until_ = Clock::now() + kShortTime;
  share_.ask(sizing_.reserve_bytes + sizing_.buffer_bytes, cramped_until_);
}

StepBudget SlotMemory::step_budget() const {
  return Clock::now() < cramped_until_ ? cramped_ : sizing_.budget;
}

bool SlotMemory::is_due(bool idle) {
  // The CPU keeps its pages, as does a GPU that took everything at once.
  if (keeps_memory_) {
    if (const std::uint64_t wanted = share_.wanted(); wanted > 0) share_.answer(wanted);
    return false;
  }
  if (!idle) {
    idle_due_.reset();
  } else if (was_busy_) {
    idle_due_ = Clock::now() + kIdleTime;
    report();  // Steps have grown the buffers.
  }
  was_busy_ = !idle;
  return share_.wanted() > 0 || (idle_due_ && Clock::now() >= *idle_due_);
}

void SlotMemory::give_back(std::span<const int> free, bool idle,
                           const std::function<std::vector<int>(int)>& evict) {
  const std::uint64_t wanted = share_.wanted();
  const auto release = [&](std::span<const int> slots) {
    runtime_.release(slots, idle);
    report();
  };
  idle_due_.reset();
  try {
    release(free);
    for (std::uint64_t lacking = 0; wanted > 0 && (lacking = share_.lacking(wanted)) > 0;) {
      const std::vector<int> slots = evict(static_cast<int>(
          std::min<std::uint64_t>(lacking / (sizing_.state_bytes + 1) + 1, Capacity::kMost)));
      if (slots.empty()) break;
      release(slots);
    }
  } catch (...) {
    share_.answer(wanted);
    throw;
  }
  share_.answer(wanted);
}

std::optional<Clock::time_point> SlotMemory::deadline() const {
  const Clock::time_point now = Clock::now();
  return now < retry_sequences_ + kRetryTime ? std::max(retry_sequences_, now + kRetryTime / 8)
                                             : idle_due_;
}

}  // namespace godwit
