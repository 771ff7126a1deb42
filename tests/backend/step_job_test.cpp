#include <cmath>
#include <future>

#include "backend/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(StepJobs);

TEST_P(StepJobs, AJobServesEveryStepOfItsClassAndCallsBack) {
  Rig rig(device(), 2);
  const BufferId out = rig.buffer(2);
  rig.emit(Shift{rig.input(), rig.state(2), out});
  const std::shared_ptr<Executor> executor = rig.finish(out).bind({4, 4});
  const std::unique_ptr<StepJob> job = executor->dispatch({2, 4, 2});
  constexpr TokenId kGiven = StepRow::kEmbedded;

  job->load({.rows = {{kGiven, 3, 0, 1}, {kGiven, 1, 0, 3}, {kGiven, 1, 1, 3}, {kGiven, 1, 2, 3}},
             .runs = {0, 1},
             .outputs = {3},
             .embeddings = {1, 2, 3, 4, 5, 6, 8, 7},
             .decode_rows = 1});
  job->submit();
  job->finish({.scores = Scores::Logits, .score_rows = {0}});
  EXPECT_EQ(job->back().scores, (Values{5, 6}));

  job->load(
      {.rows = {{0, 1, 0, 1}, {0, 3, 0, 1}}, .runs = {0, 1}, .outputs = {0, 1}, .decode_rows = 2});
  job->submit();
  job->finish({.samples = {{1, 3}, {0, 1}}, .scores = Scores::Logits, .score_rows = {0, 1}});
  const auto promise = std::make_shared<std::promise<StepResult>>();
  job->back([promise](StepResult output, const std::exception_ptr& error) {
    error ? promise->set_exception(error) : promise->set_value(std::move(output));
  });
  const StepResult output = promise->get_future().get();
  EXPECT_EQ(output.scores, (Values{8, 7, 1, 2}));
  EXPECT_EQ(output.tokens, (std::vector{1, 0}));
}

TEST_P(StepJobs, QueriesAndScoresSeeLogitsBeforeMasksAndAdjustments) {
  Rig rig(device(), 3);
  const std::shared_ptr<Executor> executor = rig.finish(rig.input()).bind({3, 4});
  const Step step{.rows = {{StepRow::kEmbedded, 0, 0, 1}, {StepRow::kEmbedded, 1, 0, 1}},
                  .runs = {0, 1},
                  .outputs = {0, 1},
                  .embeddings = {5, 0, 0, 1, 2, 3},
                  .decode_rows = 2};
  const std::unique_ptr<StepJob> job = executor->dispatch(step.info());
  job->load(step);
  job->submit();
  job->finish(
      {.samples = {{.output = 2, .slot = 2}, {.output = 1, .slot = 1, .adjustments = 1, .mask = 0}},
       .adjustments = {{0, 9}},
       .masks = {std::make_shared<const TokenMask>(1, 0b011)},
       .queries = {{.output = 1, .sample = 1, .alternatives = 1}, {.output = 2, .token = 2}},
       .scores = Scores::Logits,
       .score_rows = {1, 0, 1},
       .supplied = {std::make_shared<const Values>(Values{-INFINITY, 7, 7})}});
  const StepResult output = job->back();
  const float log_total = std::log(std::exp(1.0F) + std::exp(2.0F) + std::exp(3.0F));
  EXPECT_EQ(output.tokens, (std::vector{1, 0}));
  EXPECT_TRUE(all_near(output.log_probs, Values{1 - log_total, -std::log(2.0F)}, 1e-6));
  EXPECT_EQ(output.alternatives.at(0).token, 2);
  EXPECT_EQ(output.scores, (Values{1, 2, 3, 5, 0, 0, 1, 2, 3}));
}

/// Random copies, clears and steps, with nothing waiting between them. A step shows its slot's
/// state and last sampled token, and leaves a new state.
TEST_P(StepJobs, CopiesThroughHostSlotsTakeEffectInOrder) {
  constexpr Capacity kCapacity{.slots = 2, .chunk_size = 1, .spare_slots = 1, .host_slots = 3};
  constexpr int kTokens = 5;
  Rig rig(device(), 1);
  const BufferId out = rig.buffer(kTokens);
  const BufferId seen = rig.buffer(kTokens);
  Values table(std::size_t{kTokens} * kTokens);
  for (int token = 0; token < kTokens; ++token) table[token * (kTokens + 1L)] = 1;
  rig.emit(Embed{rig.weight(WeightUse::Table, kTokens, table), seen});
  rig.state(1 << 19);  // Makes a transfer outlast a step.
  rig.emit(Shift{seen, rig.state(kTokens), out});
  rig.emit(Map{.a = seen, .b = 2.0F, .c = out, .out = out});
  const std::shared_ptr<Executor> executor = rig.finish(out).bind(kCapacity);

  struct Held {
    TokenId read = kNoToken;
    TokenId sampled = 0;
  };
  std::vector<Held> held(kCapacity.all_slots());
  for (int slot = kCapacity.device_slots(); slot < kCapacity.all_slots(); ++slot)
    executor->copy(0, slot);
  std::vector<std::unique_ptr<StepJob>> jobs(60);
  for (auto& job : jobs) job = executor->dispatch({1, 0, 1});
  std::vector<Values> expected;
  Random random(3);
  const auto below = [&](int count) { return static_cast<int>(random.next() % count); };
  for (const auto& job : jobs) {
    for (int copies = below(4); copies > 0; --copies) {
      int from = below(kCapacity.device_slots());
      int to = (from + 1 + below(kCapacity.all_slots() - 1)) % kCapacity.all_slots();
      if (below(2) == 0) std::swap(from, to);
      executor->copy(from, to);
      held[to] = held[from];
    }
    if (const int slot = below(12); slot < kCapacity.device_slots()) {
      executor->clear(slot);
      held[slot].read = kNoToken;
    }
    const int slot = below(kCapacity.slots);
    const TokenId next = below(kTokens);
    job->load({{{StepRow::kSampled, slot, 0, 1}}, {0}, {0}, {}, 1});
    job->submit();
    job->finish({.samples = {{.slot = slot, .adjustments = 1}},
                 .adjustments = {{next, 9}},
                 .scores = Scores::Logits,
                 .score_rows = {0}});
    Values& row = expected.emplace_back(kTokens);
    row[held[slot].sampled] = 2;
    if (held[slot].read != kNoToken) row[held[slot].read] += 1;
    held[slot] = {held[slot].sampled, next};
  }
  for (std::size_t n = 0; n < jobs.size(); ++n) ASSERT_EQ(jobs[n]->back().scores, expected[n]) << n;
}

}  // namespace
}  // namespace godwit::test
