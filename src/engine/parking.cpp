#include "engine/parking.hpp"

#include <utility>

namespace godwit {

Parking::Parking(Runtime& runtime, SlotMemory& memory, const Sizing& sizing)
    : runtime_(runtime), memory_(memory) {
  for (int i = 1; i <= sizing.device_parking; ++i)
    device_.push_back(sizing.capacity.device_slots() - i);
  for (int i = 1; i <= sizing.host_parking; ++i) host_.push_back(sizing.capacity.all_slots() - i);
}

bool Parking::park(SlotState& slot) {
  for (std::vector<int>* free : {&device_, &host_}) {
    if (free->empty() || (free == &device_ && !memory_.commit_for_cache(free->back()))) continue;
    try {
      runtime_.copy(slot.index, free->back());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
      free->clear();  // This tier makes do with the slots that have memory already.
      continue;
    }
    slot.parked = free->back();
    free->pop_back();
    ++used_;
    return true;
  }
  return false;
}

void Parking::list_idle(std::vector<int>& slots) const {
  for (const int slot : device_) {
    if (runtime_.is_committed(slot)) slots.push_back(slot);
  }
}

void Parking::restore(const SlotState& slot) {
  if (slot.parked >= 0) runtime_.copy(slot.parked, slot.index);
}

void Parking::release(SlotState& slot) {
  if (slot.parked < 0) return;
  const bool on_device = slot.parked < runtime_.capacity().device_slots();
  (on_device ? device_ : host_).push_back(std::exchange(slot.parked, -1));
  --used_;
}

}  // namespace godwit
