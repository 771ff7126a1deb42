#pragma once

#include <vector>

#include "engine/sequence.hpp"
#include "engine/slot_memory.hpp"

namespace godwit {

/// Keeps the states of preempted sequences, in slots that join no step: on the device while it has
/// any, and then in host memory. The copies are exact, and follow the steps in flight.
class Parking {
 public:
  Parking(Runtime& runtime, SlotMemory& memory, const Sizing& sizing);

  [[nodiscard]] int used() const { return used_; }
  [[nodiscard]] int room() const { return static_cast<int>(device_.size() + host_.size()); }

  /// Copies the state out of the sequence's slot. Returns false if there is no room for it.
  bool park(SlotState& slot);
  /// Copies the parked state, if there is one, into the slot that the sequence has been given.
  void restore(const SlotState& slot);
  /// Frees the parking slot, if the sequence has one.
  void release(SlotState& slot);
  /// Adds the free device slots that have memory.
  void list_idle(std::vector<int>& slots) const;

 private:
  Runtime& runtime_;
  SlotMemory& memory_;
  /// The free slots. A slot takes memory once it is used, so the last one freed goes first.
  std::vector<int> device_, host_;
  int used_ = 0;
};

}  // namespace godwit
