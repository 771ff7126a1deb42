#include "runtime/plan.hpp"

#include <set>

#include "runtime/job_pool.hpp"
#include "support/property.hpp"

namespace godwit {
namespace {

Input pending(const std::vector<int>& lengths) {
  Input input;
  for (const int length : lengths)
    input.sequences.push_back({.tokens = std::deque<Token>(length, 0)});
  return input;
}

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

TEST(Plan, DecodingNeverWaitsForPrompts) {
  std::vector<int> taken;
  for (const Share& share : plan_step(pending({50, 0, 500, 1, 30, 1}), 128))
    taken.push_back(share.tokens);
  EXPECT_EQ(taken, (std::vector{50, 0, 78, 1, 0, 1}));
}

TEST(Plan, PredictsTheStepsThatFollow) {
  EXPECT_TRUE(test::holds([] {
    const int chunk_size = *rc::gen::inRange(1, 40);
    Input input = pending(*rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 60)));
    for (Sequence& sequence : input.sequences) {
      sequence.outputs = *rc::gen::element(Outputs::None, Outputs::Last, Outputs::Full);
      if (sequence.outputs != Outputs::None && *rc::gen::arbitrary<bool>())
        sequence.sampler = Sampler{};
    }

    std::vector<StepInfo> predicted;
    std::vector<StepInfo> actual;
    for (int step = 0; step <= 4; ++step) {
      const std::vector<Share> shares = plan_step(input, chunk_size);
      StepInfo info;
      for (std::size_t i = 0; i < shares.size(); ++i) {
        input.sequences[i].tokens.resize(input.sequences[i].tokens.size() - shares[i].tokens);
        info.decode_rows += shares[i].tokens == 1;
        info.prompt_rows += shares[i].tokens > 1 ? shares[i].tokens : 0;
        info.output_rows += shares[i].outputs;
      }
      RC_ASSERT(info.prompt_rows <= chunk_size);
      if (step == 0) predicted = predict_steps(input, shares, chunk_size, 4);
      if (step > 0 && info != StepInfo{}) actual.push_back(info.padded());
      for (std::size_t i = 0; i < shares.size(); ++i) {
        if (shares[i].finishes && input.sequences[i].sampler)
          input.sequences[i].tokens.emplace_back(LastSampled{});
      }
    }
    RC_ASSERT(predicted == actual);
  }));
}

struct IdleJob final : Job {
  void load(const Step& /*step*/) override {}
  void submit() override {}
  void finish(const Readout& /*readout*/) override {}
  JobOutput back() override { return {}; }
  void back(Callback /*callback*/) override {}
};

struct CountingDispatcher final : Dispatcher {
  std::unique_ptr<Job> dispatch(const StepInfo& /*info*/) override {
    ++count;
    return std::make_unique<IdleJob>();
  }

  int count = 0;
};

TEST(JobPool, ReusesJobsAndDropsTheOldest) {
  const auto dispatcher = std::make_shared<CountingDispatcher>();
  const auto pool = std::make_shared<JobPool>(dispatcher);
  const StepInfo decode{1, 0, 1};
  for (int n = 0; n < 3; ++n) pool->prepare(decode, 2);
  for (int n = 0; n < 10; ++n) EXPECT_NE(pool->acquire(decode), pool->acquire(decode));
  EXPECT_EQ(dispatcher->count, 2);

  for (int n = 1; n < static_cast<int>(JobPool::kMostIdle); ++n) pool->acquire({0, n, 0});
  EXPECT_EQ(pool->count(decode), 1);
  EXPECT_EQ(pool->count({0, 1, 0}), 1);
}

}  // namespace
}  // namespace godwit
