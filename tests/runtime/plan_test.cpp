#include "runtime/plan.hpp"

#include <set>
#include <utility>

#include "runtime/step_job_pool.hpp"
#include "support/property.hpp"

namespace godwit {
namespace {

constexpr StepBudget kBudget{
    .prefill = 100, .prefill_beside_decode = 20, .prefill_with_logits = 10};

std::vector<int> shares_of(std::vector<Demand> demands) { return plan_step(demands, kBudget); }

TEST(Ladder, PadsByLessThanHalfAndHasFewRungs) {
  std::set<int> rungs;
  for (int rows = 1; rows <= 4096; ++rows) {
    const int padded = padded_rows(rows);
    ASSERT_GE(padded, rows);
    ASSERT_LT(padded, rows > 32 ? rows * 3 / 2 : rows * 2);
    ASSERT_EQ(padded_rows(padded), padded);
    rungs.insert(padded);
  }
  EXPECT_EQ(rungs.size(), 20);
}

TEST(Plan, DecodeGoesFirstAndThenTheShortestAndTheOldest) {
  EXPECT_EQ(shares_of({{500}}), (std::vector{100}));
  EXPECT_EQ(shares_of({{500}, {1}, {0}}), (std::vector{20, 1, 0}));
  EXPECT_EQ(shares_of({{500}, {400}, {8}}), (std::vector{50, 42, 8}));
  EXPECT_EQ(shares_of({{60}, {60}, {60}}), (std::vector{60, 40, 0}));
  EXPECT_EQ(shares_of({{500, true}, {600}}), (std::vector{10, 90}));
}

TEST(Plan, KeepsItsBudgetAndStarvesNobody) {
  EXPECT_TRUE(test::holds([] {
    std::vector<Demand> demands(*rc::gen::inRange(0, 12));
    for (Demand& demand : demands)
      demand = {*rc::gen::element<std::size_t>(0, 1, 2, 7, 50, 999), *rc::gen::arbitrary<bool>()};
    const std::vector<int> shares = plan_step(demands, kBudget);
    int prompt = 0, with_logits = 0, budget = kBudget.prefill;
    bool oldest = true;
    for (std::size_t i = 0; i < demands.size(); ++i) {
      RC_ASSERT(shares[i] >= 0 && static_cast<std::size_t>(shares[i]) <= demands[i].tokens);
      if (demands[i].tokens == 1) {
        RC_ASSERT(shares[i] == 1);
        budget = kBudget.prefill_beside_decode;
      } else if (demands[i].tokens > 1) {
        RC_ASSERT(!std::exchange(oldest, false) || shares[i] > 0);
        prompt += shares[i];
        if (demands[i].all_logits) with_logits += shares[i];
      }
    }
    RC_ASSERT(prompt <= budget && with_logits <= kBudget.prefill_with_logits);
  }));
}

struct IdleJob final : StepJob {
  void load(const Step& /*step*/) override {}
  void submit() override {}
  void finish(const Readout& /*readout*/) override {}
  StepResult back() override { return {}; }
  void back(Callback /*callback*/) override {}
};

struct CountingDispatcher final : Dispatcher {
  std::unique_ptr<StepJob> dispatch(const StepInfo& /*info*/) override {
    ++count;
    return std::make_unique<IdleJob>();
  }

  int count = 0;
};

TEST(StepJobPool, ReusesJobsAndDropsTheOldest) {
  const auto dispatcher = std::make_shared<CountingDispatcher>();
  const auto pool = std::make_shared<StepJobPool>(dispatcher);
  const StepInfo decode{1, 0, 1};
  for (int n = 0; n < 3; ++n) pool->prepare(decode, 2);
  for (int n = 0; n < 10; ++n) EXPECT_NE(pool->acquire(decode), pool->acquire(decode));
  EXPECT_EQ(dispatcher->count, 2);

  for (int n = 1; n < static_cast<int>(StepJobPool::kMostIdle); ++n) pool->acquire({0, n, 0});
  EXPECT_EQ(pool->count(decode), 1);
  EXPECT_EQ(pool->count({0, 1, 0}), 1);
}

}  // namespace
}  // namespace godwit
