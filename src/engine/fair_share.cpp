#include "engine/fair_share.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

namespace godwit {
namespace {

auto rank_of(const Claim& claim) {
  return std::tuple(claim.holding.tenant_slots, claim.holding.call_slots, claim.since);
}

/// Whether `later` yields before a seat that was taken earlier. A call with several slots gives up
/// its newest, which has done the least. Of calls with one each, the longest seated yields.
bool yields_sooner(const Seat& later, const Seat& earlier) {
  const auto wealth = [](const Seat& seat) {
    return std::pair(seat.holding.tenant_slots, seat.holding.call_slots);
  };
  return wealth(later) == wealth(earlier) ? later.holding.call_slots > 1
                                          : wealth(later) > wealth(earlier);
}

}  // namespace

std::size_t first_claim(std::span<const Claim> claims) {
  return std::ranges::min_element(claims, {}, rank_of) - claims.begin();
}

std::optional<Preemption> choose_preemption(std::span<const Claim> claims,
                                            std::span<const Seat> seats, const Turns& turns) {
  if (seats.empty()) return std::nullopt;
  // The seat that yields first, of all and of each tenant's.
  std::size_t of_all = 0;
  std::vector<std::optional<std::size_t>> of_tenant;
  for (std::size_t i = 0; i < seats.size(); ++i) {
    if (yields_sooner(seats[i], seats[of_all])) of_all = i;
    const std::size_t tenant = seats[i].holding.tenant;
    if (tenant >= of_tenant.size()) of_tenant.resize(tenant + 1);
    std::optional<std::size_t>& first = of_tenant[tenant];
    if (!first || yields_sooner(seats[i], seats[*first])) first = i;
  }

  std::optional<Preemption> best;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    const Claim& claim = claims[i];
    if (best && rank_of(claim) >= rank_of(claims[best->claim])) continue;
    const std::optional<int> turn = claim.is_brief ? turns.before_brief_call
                                    : claim.is_new ? turns.before_new_call
                                                   : turns.before_parked_call;
    const auto takes = [&](std::size_t seat, int Holding::* slots) {
      const int held = claim.holding.*slots;
      const bool over_share = seats[seat].holding.*slots >= held + 2;
      const bool turn_is_over = held == 0 && turn && seats[seat].steps >= *turn;
      if (!over_share && !turn_is_over) return false;
      best = {i, seat, over_share};
      return true;
    };
    if (takes(of_all, &Holding::tenant_slots)) continue;
    const std::size_t tenant = claim.holding.tenant;
    if (tenant >= of_tenant.size()) continue;
    if (const std::optional<std::size_t> own = of_tenant[tenant]) takes(*own, &Holding::call_slots);
  }
  return best;
}

}  // namespace godwit
