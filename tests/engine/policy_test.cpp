#include "engine/policy.hpp"

#include <utility>

#include "support/property.hpp"

namespace godwit::test {
namespace {

constexpr StepBudget kBudget{.alone = 100, .beside_streams = 20, .with_logits = 10};

std::vector<int> shares_of(std::vector<Demand> demands) { return choose_shares(demands, kBudget); }

TEST(Policy, StreamsGoFirstAndThenTheShortestAndTheOldest) {
  EXPECT_EQ(shares_of({{500}}), (std::vector{100}));
  EXPECT_EQ(shares_of({{500}, {1}, {0}}), (std::vector{20, 1, 0}));
  EXPECT_EQ(shares_of({{500}, {400}, {8}}), (std::vector{50, 42, 8}));
  EXPECT_EQ(shares_of({{60}, {60}, {60}}), (std::vector{60, 40, 0}));
  EXPECT_EQ(shares_of({{500, true}, {600}}), (std::vector{10, 90}));
}

TEST(Policy, KeepsItsBudgetAndStarvesNobody) {
  EXPECT_TRUE(holds([] {
    std::vector<Demand> demands(*rc::gen::inRange(0, 12));
    for (Demand& demand : demands)
      demand = {*rc::gen::element<std::size_t>(0, 1, 2, 7, 50, 999), *rc::gen::arbitrary<bool>()};
    const std::vector<int> shares = choose_shares(demands, kBudget);
    int prompt = 0, with_logits = 0, budget = kBudget.alone;
    bool oldest = true;
    for (std::size_t i = 0; i < demands.size(); ++i) {
      RC_ASSERT(shares[i] >= 0 && static_cast<std::size_t>(shares[i]) <= demands[i].tokens);
      if (demands[i].tokens == 1) {
        RC_ASSERT(shares[i] == 1);
        budget = kBudget.beside_streams;
      } else if (demands[i].tokens > 1) {
        RC_ASSERT(!std::exchange(oldest, false) || shares[i] > 0);
        prompt += shares[i];
        if (demands[i].every_row) with_logits += shares[i];
      }
    }
    RC_ASSERT(prompt <= budget && with_logits <= kBudget.with_logits);
  }));
}

}  // namespace
}  // namespace godwit::test
