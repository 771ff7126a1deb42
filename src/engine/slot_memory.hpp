#pragma once

#include "engine/sequence_group.hpp"
#include "engine/sizing.hpp"
#include "model/memory_budget.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

/// Decides when a scheduler's device slots get memory from the device's budget. Running sequences
/// come before caches, whichever model they belong to.
class SlotMemory {
 public:
  SlotMemory(Runtime& runtime, const LoadedModel& model, const Sizing& sizing,
             std::shared_ptr<Wakeup> wakeup);

  /// For a sequence that waits. If there is no room, it asks the device's engines for some, and
  /// declines until they have had time to give it.
  bool commit_for_sequence(int slot);
  /// These two can do without, and so ask for none. A cache leaves more room.
  bool commit_for_backup(int slot) { return commit_if_ample(slot, 2 * sizing_.reserve_bytes); }
  bool commit_for_cache(int slot) { return commit_if_ample(slot, sizing_.cache_reserve_bytes); }
  /// Whether a starved engine holds less than this one, which should then start no more sequences.
  [[nodiscard]] bool should_yield() const;

  /// After a step that found no room until it had this budget.
  void note_cramped(const StepBudget& budget);
  /// The sizing's, unless a step was cramped a moment ago.
  [[nodiscard]] StepBudget step_budget() const;

  /// Whether memory should be given back, because it was asked for or has long been idle.
  [[nodiscard]] bool is_due(bool idle);
  /// Gives back free slots and, if `idle`, buffers. While that is not enough, it then calls
  /// `evict(count)` for further slots.
  void give_back(std::span<const int> free, bool idle,
                 const std::function<std::vector<int>(int)>& evict);
  /// When the scheduler should wake by itself.
  [[nodiscard]] std::optional<Clock::time_point> deadline() const;

 private:
  void report();
  bool commit(int slot, std::uint64_t leaving);
  bool commit_if_ample(int slot, std::uint64_t leaving);

  Runtime& runtime_;
  const Sizing& sizing_;
  MemoryBudget::Share share_;
  const bool keeps_memory_;
  Clock::time_point retry_sequences_, retry_others_, cramped_until_;
  StepBudget cramped_;
  std::optional<Clock::time_point> idle_due_;
  bool was_busy_ = false;
};

}  // namespace godwit
