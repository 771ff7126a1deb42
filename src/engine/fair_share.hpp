#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// Who gets a slot next, and who yields one. Slots are shared equally among tenants, and within a
// tenant among calls. Where there are too few for one each, they take turns.

namespace godwit {

/// The slots that a call holds, and that its tenant holds in all.
struct Holding {
  std::size_t tenant = 0;  ///< Tenants are numbered from 0.
  int tenant_slots = 0;
  int call_slots = 0;
};

/// A call that has a sequence ready for a slot.
struct Claim {
  Holding holding;
  std::int64_t since = 0;  ///< The lower, the longer it has waited.
  bool is_new = false;     ///< It has never had a slot.
  bool is_brief = false;   ///< It is new, and will end within about a turn.
};

/// A running sequence that could yield its slot.
struct Seat {
  Holding holding;
  std::int64_t steps = 0;  ///< Since it got the slot.
};

/// How many steps a call keeps its only slot while others have none. Unset is until it ends.
struct Turns {
  std::optional<int> before_brief_call;
  std::optional<int> before_new_call;
  std::optional<int> before_parked_call;
};

struct Preemption {
  std::size_t claim = 0, seat = 0;
  bool over_share =
      false;  ///< The seat's holder has too many slots, and has not just had its turn.
};

/// The claim that a free slot goes to. There must be one.
std::size_t first_claim(std::span<const Claim> claims);

/// With no slot free: the first claim that may take a seat, and that seat. `seats` are in the order
/// in which they were taken.
std::optional<Preemption> choose_preemption(std::span<const Claim> claims,
                                            std::span<const Seat> seats, const Turns& turns);

}  // namespace godwit
