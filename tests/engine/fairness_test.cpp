// Tenants and calls share the batch, and nothing else.

#include <algorithm>
#include <set>

#include "engine/gated_test.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

constexpr int kEndless = 1 << 20;

Request as_call(Request request, std::uint64_t call, std::string tenant = {}) {
  request.call = call;
  request.tenant = std::move(tenant);
  return request;
}

Request many_answers(int count, int max_tokens) {
  Request request = greedy(prompt_of(3, count), max_tokens);
  request.n = count;
  return request;
}

/// Reads what has come, and returns how many tokens that is.
int read_tokens(Generation& generation) {
  int tokens = 0;
  while (const std::optional<Event> event = generation.poll())
    tokens += std::holds_alternative<Piece>(*event) ? 1 : 0;
  return tokens;
}

class Fairness : public GatedTest {
 protected:
  /// Counts the step that is being held too.
  int steps_to_first_token(const Request& request) {
    Generation generation = rig->submit(request);
    int steps = 0;
    for (; steps < 1000 && read_tokens(generation) == 0; ++steps) gate.pass(1);
    return steps;
  }

  /// Short calls, one after another, must each start soon beside this many endless streams.
  void check_beside_streams(const RigOptions& options, int count) {
    std::vector<Generation> streams;
    streams.push_back(start(options, as_call(greedy(prompt_of(2, 0), kEndless), 0)));
    for (int i = 1; i < count; ++i)
      streams.push_back(rig->submit(as_call(greedy(prompt_of(2, i), kEndless), i)));
    for (int round = 0; round < 20; ++round) {
      gate.pass(round);
      EXPECT_LE(steps_to_first_token(as_call(greedy(prompt_of(4, round), 4), 100 + round)), 10);
    }
  }

  /// The tokens that each gets in 20 steps, once the shares have settled.
  std::vector<int> tokens_of(std::vector<Generation>& all) {
    gate.pass(10);
    for (Generation& generation : all) read_tokens(generation);
    gate.pass(20);
    std::vector<int> tokens(all.size());
    std::ranges::transform(all, tokens.begin(), read_tokens);
    return tokens;
  }
};

INSTANTIATE_TEST_SUITE_P(LookingAhead, Fairness, testing::Bool());

TEST_P(Fairness, AShortCallPassesACallWithManyAnswers) {
  for (const int parked : {64, 0}) {
    Gate own;
    Rig full(tiny_language({own.hook()}), {.look_ahead = GetParam(), .parked = parked});
    const Generation large = full.submit(as_call(many_answers(16, kEndless), 1));
    own.pass(5);
    Generation quick = full.submit(as_call(greedy(prompt_of(4, 1), 4), 2));
    own.pass(4);
    EXPECT_GT(read_tokens(quick), 0) << "with room for " << parked;
    own.open();
  }
}

TEST_P(Fairness, AShortCallPassesACallWithManyLongPrompts) {
  std::vector<Generation> large;
  large.push_back(start({}, as_call(greedy(prompt_of(5000, 0), 1), 1)));
  for (int i = 1; i < 8; ++i)
    large.push_back(rig->submit(as_call(greedy(prompt_of(5000, i), 1), 1)));
  gate.pass(5);
  EXPECT_LE(steps_to_first_token(as_call(greedy(prompt_of(4, 9), 4), 2)), 3);
}

TEST_P(Fairness, AShortCallPassesMoreStreamsThanThereAreSlots) { check_beside_streams({}, 7); }

TEST_P(Fairness, AShortCallPassesMoreStreamsThanCanBeParked) {
  check_beside_streams({.parked = 6}, 30);
}

TEST_P(Fairness, TenantsShareTheSlotsEquallyAndThenTheirCallsDo) {
  std::vector<Generation> all;
  all.push_back(start({.slots = 12}, as_call(many_answers(20, kEndless), 1, "a")));
  all.push_back(rig->submit(as_call(many_answers(21, kEndless), 2, "a")));
  all.push_back(rig->submit(as_call(many_answers(22, kEndless), 3, "a")));
  all.push_back(rig->submit(as_call(many_answers(23, kEndless), 4, "b")));
  EXPECT_EQ(tokens_of(all), (std::vector{2 * 20, 2 * 20, 2 * 20, 6 * 20}));

  // What one does not need goes to the others.
  all.back() = rig->submit(as_call(many_answers(3, kEndless), 5, "b"));
  EXPECT_EQ(tokens_of(all), (std::vector{3 * 20, 3 * 20, 3 * 20, 3 * 20}));
}

TEST_P(Fairness, CallsTakeTurnsAtTooFewSlots) {
  std::vector<Generation> all;
  all.push_back(start({.slots = 2, .turn = 5}, as_call(greedy(prompt_of(2, 0), kEndless), 0)));
  for (int i = 1; i < 4; ++i)
    all.push_back(rig->submit(as_call(greedy(prompt_of(2, i), kEndless), i)));
  EXPECT_EQ(tokens_of(all), std::vector(4, 10));
}

TEST_P(Fairness, OneCallsPromptsDoNotHoldUpAnothersLongerOne) {
  for (const char* tenant : {"", "other"}) {
    Gate own;
    Rig busy(tiny_language({own.hook()}), {.slots = 32, .look_ahead = GetParam()});
    std::vector<Generation> large;
    large.reserve(30);
    for (int i = 0; i < 30; ++i)
      large.push_back(busy.submit(as_call(greedy(prompt_of(160, i), 1), 1)));
    Generation longer = busy.submit(as_call(greedy(prompt_of(200, 99), 1), 2, tenant));
    own.pass(80);  // All the prompts together take over 300.
    EXPECT_EQ(read_tokens(longer), 1);
    own.open();
  }
}

TEST_P(Fairness, AParkedSequenceReadsNothingAgainAndKeepsItsAnswer) {
  const LanguageModel language = world_language();
  Rig small(world_language({gate.hook()}), {.slots = 2,
                                            .host_snapshots = 0,
                                            .look_ahead = GetParam(),
                                            .parked_on_device = 1,
                                            .turn = 3});
  std::vector<std::pair<Request, Generation>> all;
  for (int i = 0; i < 5; ++i) {
    Request request = as_call(greedy(std::to_string(i) + " The tide was high, and 鷸 waded on. " +
                                         std::string(60, static_cast<char>('a' + i)),
                                     30),
                              i);
    request.sampling = {.penalties = {0.5F, 0.5F}, .seed = i};
    all.emplace_back(request, small.submit(request));
  }
  gate.open();
  std::int64_t prompts = 0;
  for (auto& [request, generation] : all) {
    const Result result = generation.collect();
    EXPECT_EQ(ids_of(result.answers[0]), ids_of(run_alone(language, request).answers[0]));
    prompts += result.outcome.usage.prompt_tokens;
  }
  EXPECT_EQ(small.stats().read_tokens, prompts);
  EXPECT_GT(small.stats().preemptions, 10);
}

TEST_P(Fairness, AMeanEmbeddingSurvivesParkingAndTheLossOfItsState) {
  // The rig's scheduler runs the whole model, so it is the logits that are averaged.
  Request request = as_call({.prompt = prompt_of(100, 0)}, 1);
  request.embedding.emplace().pooling = EmbeddingOptions::Pooling::Mean;
  const std::vector<float> alone = run_alone(tiny_language(), request).answers[0].end->embedding;
  for (const int parked : {4, 0}) {
    Gate own;
    Rig two(tiny_language({own.hook()}), {.slots = 2, .look_ahead = GetParam(), .parked = parked});
    const Generation older = two.submit(as_call({.prompt = prompt_of(1000, 1)}, 1));
    Generation embedding = two.submit(request);
    own.pass(4);
    const Generation other = two.submit(as_call(greedy(prompt_of(2, 2), 4), 2));
    own.open();
    EXPECT_EQ(embedding.collect().answers[0].end->embedding, alone);
    EXPECT_EQ(two.stats().preemptions, 1);
  }
}

TEST_P(Fairness, AFailedStepLeavesNoParkedStateInUse) {
  int steps = 0;
  const HostCallback give_up = [&](auto) {
    if (++steps == 12) throw std::runtime_error("the hook gave up");
  };
  const Hook failing{HookPoint::PostFfn, 0,
                     [&](HookSite& site) { site.on_host({site.buffer("x")}, give_up); }};
  Rig one(tiny_language({gate.hook(), failing}), {.slots = 1, .look_ahead = GetParam()});
  const Request request = as_call(greedy(prompt_of(4, 0), 30), 1);
  Generation parked = one.submit(request);
  gate.pass(5);
  Generation running = one.submit(as_call(greedy(prompt_of(4, 1), 30), 2));
  gate.open();
  EXPECT_EQ(running.collect().outcome.reason, FinishReason::Error);
  EXPECT_EQ(ids_of(parked.collect().answers[0]),
            ids_of(run_alone(tiny_language(), request).answers[0]));
}

TEST_P(Fairness, AFullQueueStillAdmitsATenantBelowItsShare) {
  const Request request = greedy(prompt_of(2, 0), 2);
  std::vector<Generation> all;
  all.push_back(start({.slots = 1, .max_queue = 3}, as_call(request, 0, "a")));
  const auto submit = [&](const char* tenant) {
    all.push_back(rig->submit(as_call(request, 0, tenant)));
  };
  for (const char* tenant : {"a", "a", "a", "b", "b"}) submit(tenant);
  for (const char* tenant : {"a", "b"})
    EXPECT_TRUE(fails_with([&] { submit(tenant); }, ErrorCode::Busy, {"queue of 3"}));
}

TEST_P(Fairness, OnlyRequestsOfOneTenantAndSaltShareAPrefix) {
  const std::vector<std::pair<std::string, std::string>> scopes{
      {"", ""}, {"a", ""}, {"", "a"}, {"a", "b"}, {"ab", ""}, {"", "1:a"}};
  Rig shared(world_language({gate.hook()}), {.slots = 8, .look_ahead = GetParam()});
  Request request = greedy(std::string("The secret is in the harbour, under the third lamp from "
                                       "the old stone bridge, beside the café."),
                           1);
  // They arrive together, so that each could follow another.
  const auto round = [&] {
    std::vector<Generation> all;
    for (const auto& scope : scopes) {
      std::tie(request.tenant, request.cache_salt) = scope;
      all.push_back(shared.submit(request));
    }
    gate.open();
    std::set<std::int64_t> cached;
    for (Generation& generation : all)
      cached.insert(generation.collect().outcome.usage.cached_tokens);
    return std::pair(cached, std::ssize(all[0].prompt_tokens()));
  };
  EXPECT_EQ(round().first, std::set<std::int64_t>{0});
  const auto [cached, length] = round();
  EXPECT_EQ(cached, std::set<std::int64_t>{length});
  EXPECT_GT(length, 16);
}

}  // namespace
}  // namespace godwit::test
