#include "runtime/plan.hpp"

#include <algorithm>

namespace godwit {

std::vector<int> plan_step(std::span<const Demand> demands, const StepBudget& budget) {
  std::vector<int> shares(demands.size());
  std::vector<std::size_t> oldest_first;
  int total = budget.prefill;
  int decoding = 0;
  for (std::size_t i = 0; i < demands.size(); ++i) {
    if (demands[i].tokens > 1) oldest_first.push_back(i);
    if (demands[i].tokens != 1 || decoding++ >= budget.decode) continue;
    shares[i] = 1;
    total = budget.prefill_beside_decode;
  }
  std::vector<std::size_t> shortest_first = oldest_first;
  std::ranges::stable_sort(shortest_first, {}, [&](std::size_t i) { return demands[i].tokens; });

  int used = 0;
  int used_with_logits = 0;
  const auto serve = [&](std::span<const std::size_t> order, int part) {
    for (const std::size_t i : order) {
      int room = total / part - used;
      if (demands[i].all_logits)
        room = std::min(room, budget.prefill_with_logits / part - used_with_logits);
      const auto more =
          static_cast<int>(std::min<std::size_t>(demands[i].tokens - shares[i], room));
      shares[i] += more;
      used += more;
      if (demands[i].all_logits) used_with_logits += more;
    }
  };
  serve(shortest_first, 2);
  serve(oldest_first, 1);
  return shares;
}

}  // namespace godwit
