#pragma once

#include <deque>
#include <map>

#include "engine/fair_share.hpp"
#include "engine/parking.hpp"
#include "engine/prefix_reuse.hpp"

namespace godwit {

/// Continuous batching: gives slots to waiting sequences and takes them from running ones, as
/// fair_share.hpp decides. Within a call, it is first come, first served.
class AdmissionQueue {
 public:
  AdmissionQueue(const LanguageModel& language, const Sizing& sizing, SlotMemory& memory,
                 Parking& parking, PrefixReuse& reuse, MatcherWorkers& workers);

  /// In the order in which they got their slots.
  [[nodiscard]] const Sequences& running() const { return running_; }
  /// The slots that have memory, and that nothing holds until the next update(). The last was freed
  /// last.
  [[nodiscard]] std::span<const int> free_slots() const { return free_; }
  /// How many requests have a sequence that waits for a slot.
  [[nodiscard]] int queued() const;
  [[nodiscard]] bool idle() const { return calls_.empty(); }
  [[nodiscard]] std::int64_t preemptions() const { return preemptions_; }

  void add(std::shared_ptr<SequenceGroup> group);
  /// Frees the slots of finished sequences, and gives slots to those that wait. `step` counts the
  /// steps so far.
  void update(std::int64_t step);
  /// The running sequences in the order of their claims on the prefill budget. Tenants take turns
  /// step by step, and a tenant's calls prompt by prompt.
  [[nodiscard]] Sequences in_prefill_order();
  /// Returns the free slots but the first, which must be committed again before their next use.
  std::vector<int> vacate();
  /// After a failed step, which leaves no parked state to be trusted.
  void drop_parked(const std::exception_ptr& failure);

 private:
  struct Tenant {
    std::size_t number = 0;
    int calls = 0;
    int slots = 0;
    std::int64_t prefilled_at = 0;  ///< On `clock_`: when it was last the first in line.
  };
  struct Call {
    Tenant* tenant = nullptr;
    int slots = 0;
    bool is_new = true;
    // These are on `clock_`.
    std::int64_t waits_since = 0;
    std::int64_t prefills_since = 0;  ///< When it came, or last finished a prompt.
    /// In the order in which they first started.
    std::deque<std::shared_ptr<Sequence>> preempted;
    std::deque<std::shared_ptr<SequenceGroup>> waiting;
  };
  /// What is known of a slot that is not free.
  struct Occupant {
    Call* call = nullptr;
    std::int64_t since = 0;  ///< In steps.
    bool prefilling = false;
    /// A request that waits for the shared cache reserves a slot, which bounds the states in
    /// memory.
    std::shared_ptr<SequenceGroup> fetching;
  };

  void retire();
  void seat_fetched();
  /// Adds a slot to the free ones, if there is memory for it.
  bool grow(bool for_sequence);
  /// Gives one slot to a waiting sequence. Returns false if none is due one.
  bool admit_one();
  /// Frees a slot for one of the claims, and returns which.
  std::optional<std::size_t> preempt_for(std::span<const Claim> claims);
  /// Takes a running sequence out of the batch, and parks its state. If there is no room for that,
  /// it either drops the state or returns false.
  bool preempt(std::size_t index, bool may_drop);
  void seat_next(Call& call);
  void seat(std::shared_ptr<Sequence> sequence, int slot);
  int take_slot(Call& call);
  void free_slot(int slot);
  void take_last_snapshot(Sequence& sequence);
  [[nodiscard]] bool is_brief(const Call& call) const;
  [[nodiscard]] Turns turns() const;

  const LanguageModel& language_;
  const Sizing& sizing_;
  SlotMemory& memory_;
  Parking& parking_;
  PrefixReuse& reuse_;
  MatcherWorkers& workers_;

  std::vector<int> free_;
  std::vector<int> bare_;            ///< Free too, but without memory. The lowest is last.
  std::vector<Occupant> occupants_;  ///< By slot.
  Sequences running_;
  std::map<std::string, Tenant> tenants_;
  std::map<std::pair<const Tenant*, std::uint64_t>, Call> calls_;
  std::int64_t step_ = 0;
  std::int64_t clock_ = 0;  ///< Orders events.
  std::int64_t preemptions_ = 0;
};

}  // namespace godwit
