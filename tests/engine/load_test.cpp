// Many requests at once: fairness, limits, cancels and failures.

#include <algorithm>
#include <cmath>
#include <future>

#include "engine/gated_test.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

class Gated : public GatedTest {
 protected:
  [[nodiscard]] std::ptrdiff_t rows_of(int slot) {
    return std::ranges::count(gate.steps().back(), slot);
  }
};

INSTANTIATE_TEST_SUITE_P(LookingAhead, Gated, testing::Bool());

TEST_P(Gated, EightStreamsAdvanceTogetherAndTheNextWaitsItsTurn) {
  std::vector<Generation> streams;
  streams.push_back(start({.slots = 8, .chunk_size = 64}, greedy(prompt_of(3, 0), 6)));
  for (int i = 1; i < 11; ++i) streams.push_back(rig->submit(greedy(prompt_of(3, i), 20)));
  gate.pass(1);
  for (int step = 0; step < 4; ++step) {
    gate.pass(1);
    EXPECT_EQ(gate.steps().back(), (std::vector{0, 1, 2, 3, 4, 5, 6, 7}));
    EXPECT_EQ(rig->stats().queued, 3);
  }
  gate.pass(GetParam() ? 2 : 1);
  EXPECT_EQ(rows_of(0), 3);
  EXPECT_TRUE(streams[8].poll());
  EXPECT_FALSE(streams[9].poll());
  EXPECT_FALSE(streams[10].poll());
}

TEST_P(Gated, ALongPromptHoldsUpNeitherStreamsNorShortPromptsNorStats) {
  Generation stream = start({.chunk_size = 256}, greedy(prompt_of(2, 0), 100));
  const Generation long_one = rig->submit(greedy(prompt_of(30000, 1), 1));
  gate.pass(1);
  Generation short_one = rig->submit(greedy(prompt_of(10, 2), 1));
  for (int step = 0; step < 5; ++step) {
    gate.pass(1);
    EXPECT_EQ(rows_of(0), 1);
    EXPECT_GE(rows_of(1), 16);
    EXPECT_LE(gate.steps().back().size(), 33);
  }
  EXPECT_EQ(short_one.collect().outcome.reason, FinishReason::Length);
  EXPECT_EQ(rig->stats().running, 2);
}

TEST_P(Gated, ACancelStopsWorkWithinAStepWhereverItComes) {
  Generation decoding = start({.slots = 3}, greedy(prompt_of(2, 0), 1000));
  Generation witness = rig->submit(greedy(prompt_of(2, 1), 1000));
  std::optional<Generation> reading = rig->submit(greedy(prompt_of(5000, 2), 1));
  Generation queued = rig->submit(greedy(prompt_of(2, 3), 1));
  gate.pass(4);
  decoding.cancel();
  reading.reset();
  queued.cancel();
  gate.pass(1);
  EXPECT_EQ(gate.steps().back(), std::vector{1});
  EXPECT_EQ(rig->stats().running, 1);
  EXPECT_EQ(rig->stats().queued, 0);

  const Result partial = decoding.collect();
  EXPECT_EQ(partial.outcome.reason, FinishReason::Cancelled);
  EXPECT_EQ(partial.answers[0].tokens.size(), GetParam() ? 4 : 5);
  EXPECT_FALSE(decoding.next());
  const Result nothing = queued.collect();
  EXPECT_EQ(nothing.outcome.reason, FinishReason::Cancelled);
  EXPECT_TRUE(nothing.answers.empty());
}

TEST_P(Gated, AFullQueueRefusesAtOnceAndThenAcceptsAgain) {
  const Request request = greedy(prompt_of(2, 0), 2);
  Generation running = start({.slots = 1, .max_queue = 1}, request);
  Generation waiting = rig->submit(request);
  EXPECT_NE(running.id(), waiting.id());
  EXPECT_TRUE(fails_with([&] { return rig->submit(request); }, ErrorCode::Busy, {"queue of 1"}));
  gate.open();
  running.collect();
  EXPECT_EQ(rig->run(request).outcome.reason, FinishReason::Length);
}

TEST_P(Gated, RequestsWithOnePrefixReadItOnceEvenWithNoCache) {
  const Tokens prefix = prompt_of(300, 0);
  std::vector<Generation> all;
  all.push_back(start({.slots = 8, .host_snapshots = 0}, greedy(prefix + prompt_of(5, 9), 1)));
  for (int i = 1; i < 8; ++i) all.push_back(rig->submit(greedy(prefix + Tokens(5, i), 1)));
  gate.open();
  for (int i = 0; i < 8; ++i)
    EXPECT_EQ(all[i].collect().outcome.usage.cached_tokens, i > 0 ? 300 : 0);
  EXPECT_EQ(rig->stats().read_tokens, 300 + 8 * 5);
}

TEST_P(Gated, ThoseWhoWaitForACancelledPrefixTakeItOver) {
  const Request request = greedy(prompt_of(300, 0), 3);
  const Generation first = start({}, request);
  Generation second = rig->submit(request);
  Generation third = rig->submit(request);
  gate.pass(5);
  first.cancel();
  gate.open();
  const Tokens expected = ids_of(run_alone(tiny_language(), request).answers[0]);
  EXPECT_EQ(ids_of(second.collect().answers[0]), expected);
  EXPECT_EQ(ids_of(third.collect().answers[0]), expected);
  EXPECT_EQ(rig->stats().read_tokens, 300);
}

TEST(Load, APromptIsReadInWholeChunks) {
  Rig rig(tiny_language(), {.chunk_size = 256});
  rig.run(greedy(prompt_of(1500, 0), 1));
  EXPECT_EQ(rig.stats().steps, 6);
}

TEST(Load, AThousandAndTwentyFourAnswersShareTheirSteps) {
  Rig rig(tiny_language(), {.slots = 1024, .host_snapshots = 0});
  Request request = greedy(prompt_of(16, 0), 4);
  request.n = 1024;
  EXPECT_EQ(rig.run(request).outcome.usage.generated_tokens, 4096);
  EXPECT_EQ(rig.stats().read_tokens, 16);
  EXPECT_LE(rig.stats().steps, 8);
}

TEST(Load, AReaderThatDoesNotReadPausesOnlyItselfAndHoldsNoSlot) {
  const LanguageModel language = tiny_language();
  Rig rig(language, {.slots = 1, .buffered_events = 8});
  const Request request = greedy(prompt_of(4, 0), 200);
  Generation slow = rig.submit(request);
  EXPECT_EQ(rig.run(greedy(prompt_of(4, 1), 100)).answers[0].tokens.size(), 100);
  EXPECT_LE(rig.stats().generated_tokens, 100 + 10);
  EXPECT_EQ(ids_of(slow.collect().answers[0]), ids_of(run_alone(language, request).answers[0]));
}

TEST(Load, AnEngineThatGoesAwayCancelsItsRequests) {
  std::optional<Rig> rig(std::in_place, tiny_language(), RigOptions{.slots = 1});
  Generation running = rig->submit(greedy(prompt_of(4, 0), 1 << 30));
  Generation queued = rig->submit(greedy(prompt_of(4, 1), 1 << 30));
  rig.reset();
  EXPECT_EQ(running.collect().outcome.reason, FinishReason::Cancelled);
  EXPECT_EQ(queued.collect().outcome.reason, FinishReason::Cancelled);
}

TEST(Load, AReaderIsWokenOnceForEachWait) {
  Rig rig(tiny_language());
  Generation generation = rig.submit(greedy(prompt_of(4, 0), 50));
  Result result;
  for (bool over = false; !over;) {
    const auto woken = std::make_shared<std::promise<void>>();
    generation.when_ready([woken] { woken->set_value(); });
    woken->get_future().wait();
    const std::optional<Event> event = generation.poll();
    ASSERT_TRUE(event);
    over = std::holds_alternative<Outcome>(*event);
    result.add(*event);
  }
  EXPECT_EQ(result.answers[0].tokens.size(), 50);
}

Hook on_residual(HostCallback callback) {
  return {HookPoint::PostFfn, 0, [callback = std::move(callback)](HookSite& site) {
            site.on_host({site.buffer("x")}, callback);
          }};
}

TEST(Failures, AFailedStepFailsItsRequestsAndLeavesNothingBehind) {
  for (const bool look_ahead : {false, true}) {
    int steps = 0;
    const Hook giving_up = on_residual([&](auto) {
      if (++steps == 4) throw std::runtime_error("the hook gave up");
    });
    Rig rig(tiny_language({giving_up}), {.look_ahead = look_ahead});
    const Request request = greedy(prompt_of(10, 0), 8);
    const Result failed = rig.submit(request).collect();
    EXPECT_EQ(failed.outcome.reason, FinishReason::Error);
    EXPECT_TRUE(fails_with([&] { failed.check(); }, ErrorCode::Internal, {"gave up"}));
    EXPECT_EQ(failed.answers[0].tokens.size(), look_ahead ? 2 : 3);
    EXPECT_EQ(ids_of(rig.run(request).answers[0]),
              ids_of(run_alone(tiny_language(), request).answers[0]));
  }
}

TEST(Failures, AnOverflowFailsOnlyItsOwnRequest) {
  Gate gate;
  Rig rig(tiny_language({gate.hook(), on_residual([](std::span<const HostRows> buffers) {
                           for (std::size_t row = 0; row < buffers[0].size(); ++row) {
                             if (buffers[0].slots[row] > 0) buffers[0][row][0] = NAN;
                           }
                         })}));
  const Request request = greedy(prompt_of(4, 0), 30);
  Generation sound = rig.submit(request);
  gate.pass(0);
  std::vector<Generation> spoiled;
  spoiled.push_back(rig.submit(greedy(prompt_of(4, 1), 5)));
  spoiled.push_back(rig.submit({.prompt = prompt_of(4, 2), .max_tokens = 0, .keep_state = true}));
  spoiled.push_back(rig.submit({.prompt = prompt_of(4, 3), .candidates = {"ab"}}));
  gate.open();
  for (Generation& generation : spoiled) {
    EXPECT_TRUE(fails_with([&] { generation.collect().check(); }, ErrorCode::Numeric, {"fp32"}));
  }
  EXPECT_EQ(ids_of(sound.collect().answers[0]),
            ids_of(run_alone(tiny_language(), request).answers[0]));
}

/// Calls `step` for each mask.
class Scripted final : public Constraint {
 public:
  explicit Scripted(std::function<TokenMask()> step) : step_(std::move(step)) {}

  [[nodiscard]] std::unique_ptr<Cursor> start() const override {
    return std::make_unique<Walk>(step_);
  }

 private:
  struct Walk final : Cursor {
    explicit Walk(std::function<TokenMask()> given) : step(std::move(given)) {}
    std::shared_ptr<const TokenMask> allowed() override {
      return std::make_shared<TokenMask>(step());
    }
    bool accept(std::int32_t /*token*/) override { return ++count == 3; }

    std::function<TokenMask()> step;
    int count = 0;
  };

  std::function<TokenMask()> step_;
};

TEST(Constraints, ASlowOneDelaysOnlyItsOwnRequest) {
  for (const bool look_ahead : {false, true}) {
    Rig rig(tiny_language(), {.slots = 32, .look_ahead = look_ahead});
    std::promise<void> release;
    Request request = greedy(prompt_of(4, 0), 3);
    request.constraint = std::make_shared<Scripted>([held = release.get_future().share()] {
      held.wait();
      return TokenMask{1U << 9};
    });
    std::vector<Generation> others;
    others.reserve(20);
    for (int i = 0; i < 20; ++i) others.push_back(rig.submit(request));
    Generation slow = rig.submit(request);
    Request quick = greedy(prompt_of(4, 1), 20);
    quick.constraint = std::make_shared<Scripted>([] { return TokenMask{1U << 8}; });
    EXPECT_EQ(rig.run(quick).answers[0].text, "aaa");
    release.set_value();
    const Result result = slow.collect();
    EXPECT_EQ(result.answers[0].text, "bbb");
    EXPECT_EQ(result.outcome.reason, FinishReason::Stop) << "it was complete at its last token";
  }
}

TEST(Constraints, ADeadEndOrAnExceptionIsAnError) {
  Rig rig(tiny_language());
  Request request = greedy(prompt_of(4, 0), 3);
  request.constraint = std::make_shared<Scripted>([] { return TokenMask(4); });
  EXPECT_TRUE(
      fails_with([&] { return rig.run(request); }, ErrorCode::InvalidArgument, {"dead end"}));
  request.constraint = std::make_shared<Scripted>(
      []() -> TokenMask { throw Error(ErrorCode::Unsupported, "too much work"); });
  EXPECT_TRUE(fails_with([&] { return rig.run(request); }, ErrorCode::Unsupported, {"too much"}));
  request.constraint = std::make_shared<Scripted>([] { return TokenMask{1U << 9}; });
  request.sampling.bias[9] = -INFINITY;
  EXPECT_TRUE(fails_with([&] { return rig.run(request); }, ErrorCode::InvalidArgument, {"bans"}));
}

}  // namespace
}  // namespace godwit::test
