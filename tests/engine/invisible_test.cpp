// Batching, sharing, the cache, parking, look-ahead and speculation change no answer.

#include <thread>

#include <gmock/gmock.h>

#include "base/random.hpp"
#include "engine/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

/// Allows a third of the tokens, which one depending on the last, and sometimes takes its time.
class Fickle final : public Constraint {
 public:
  [[nodiscard]] std::unique_ptr<Cursor> start() const override { return std::make_unique<Walk>(); }

 private:
  struct Walk final : Cursor {
    std::shared_ptr<const TokenMask> allowed() override {
      if (last % 4 == 1) std::this_thread::sleep_for(std::chrono::microseconds(300));
      return std::make_shared<TokenMask>(4, 0x49249249U << last % 3);
    }
    bool accept(std::int32_t token) override { return (last = token) % 13 == 0; }

    int last = 0;
  };
};

class Workload {
 public:
  Workload(const LanguageModel& language, std::uint64_t seed) : language_(language), random_(seed) {
    for (int i = 0; i < 2; ++i) {
      Request request = greedy(tokens(5), i * 3);
      request.keep_state = true;
      states_.push_back(*run_alone(language, request).answers[0].end->state);
    }
  }

  int below(int end) { return static_cast<int>(random_.next() % end); }
  bool one_in(int count) { return below(count) == 0; }

  RigOptions options() {
    RigOptions options{1 + below(6), 1 + below(40), below(4), below(3) * below(8),
                       4096,         1 + below(12), one_in(2)};
    options.parked = one_in(3) ? below(4) : 64;  // With too few, some states are dropped.
    options.parked_on_device = std::min(options.parked, below(4));
    options.turn = 1 + below(6);
    if (!one_in(4)) options.speculates = 1 + 0.1 * below(4);
    options.times_steps = one_in(4);  // Masks may then be late in the middle of a step's guesses.
    return options;
  }

  Request request() {
    Request request{.sampling = {.seed = random_.next()}, .max_tokens = below(one_in(3) ? 40 : 14)};
    const Tokens prompt = related_tokens();
    request.prompt = prompt;
    if (one_in(6)) request.state = states_[below(2)];
    if (one_in(8)) request.shortcut = shortcut_for(request);
    request.use_cache = !one_in(8);
    if (one_in(4)) request.tenant = std::to_string(below(2));
    request.call = below(8);
    if (one_in(3)) request.log_probs = below(4);
    if (one_in(8)) {
      for (int i = below(4); i >= 0; --i) request.candidates.emplace_back(tokens(below(6)));
      return request;
    }

    if (one_in(3)) request.sampling.temperature = 0;
    if (one_in(3)) request.sampling.penalties = {0.5F, 0.3F};
    if (one_in(5)) request.sampling.mirostat = Mirostat{};
    if (one_in(3)) request.sampling.bias[0] = 3;
    if (one_in(4)) request.sampling.bias = {{20, 12}, {21, 10}, {22, 10}};  // So that text repeats.
    if (one_in(4)) request.n = 1 + below(5);
    if (one_in(2)) request.stop = {"ha", "c", "dd"};
    if (one_in(5)) request.constraint = std::make_shared<Fickle>();
    if (one_in(6)) request.constraint = regex_of(language_, "([a-h]{1,2}: the z\n){2}");
    request.score_prompt = one_in(8);
    request.keep_state = one_in(4);
    return request;
  }

  /// Sometimes gives the request a prediction: its answer, with a few letters changed.
  void predict(Request& request, const Result& result) {
    if (!one_in(3)) return;
    for (const TokenId token : ids_of(result.answers[0]))
      request.prediction += one_in(10) ? "q" : language_.tokenizer->piece(token);
  }

  /// Later prompts may go on from this request's prompt and answer.
  void learn(const Request& request, const Result& result) {
    known_.push_back(std::get<Tokens>(request.prompt) + ids_of(result.answers[0]));
  }

 private:
  Tokens tokens(int count) { return random_tokens(count, kTinyVocabulary, random_.next()); }

  ModelState shortcut_for(Request request) {
    auto& start = std::get<Tokens>(request.prompt);
    if (one_in(2)) start.resize(start.size() / 2);
    request.max_tokens = 0;
    request.keep_state = true;
    return *run_alone(language_, request).answers[0].end->state;
  }

  Tokens related_tokens() {
    Tokens start = known_[below(static_cast<int>(known_.size()))];
    if (one_in(2)) start.resize(below(static_cast<int>(start.size()) + 1));
    known_.push_back(start + tokens(one_in(3) ? 0 : below(40)));
    return known_.back();
  }

  const LanguageModel& language_;
  Random random_;
  std::vector<Tokens> known_{tokens(60)};
  std::vector<ModelState> states_;
};

auto comparable(const std::vector<ScoredToken>& tokens, std::size_t count) {
  std::vector<std::pair<TokenId, float>> flat;
  for (const ScoredToken& token : std::span(tokens).first(std::min(count, tokens.size()))) {
    flat.emplace_back(token.token, token.log_prob);
    for (const Alternative& other : token.alternatives)
      flat.emplace_back(other.token, other.log_prob);
  }
  return flat;
}

/// A cancelled answer is the start of the whole one.
void expect_same(const Answer& actual, const Answer& alone) {
  const std::size_t count = actual.end ? SIZE_MAX : actual.tokens.size();
  EXPECT_EQ(comparable(actual.tokens, count), comparable(alone.tokens, count));
  EXPECT_TRUE(alone.text.starts_with(actual.text));
  if (!actual.end) return;
  EXPECT_EQ(actual.text, alone.text);
  EXPECT_EQ(comparable(actual.scored, count), comparable(alone.scored, count));
  EXPECT_EQ(actual.end->reason, alone.end->reason);
  EXPECT_EQ(actual.end->stop, alone.end->stop);
  ASSERT_EQ(actual.end->state.has_value(), alone.end->state.has_value());
  if (!actual.end->state) return;
  EXPECT_TRUE(std::ranges::equal(actual.end->state->tokens(), alone.end->state->tokens()));
  EXPECT_TRUE(std::ranges::equal(actual.end->state->values(), alone.end->state->values()));
}

/// Sums the guesses of many schedulers.
class GuessCounts {
 public:
  void add(const SpeculationStats& stats) {
    stats.for_each_proposer([this](const char* name, const ProposerStats& counts) {
      accepted_[name] += counts.accepted_tokens;
      rejected_[name] += counts.proposed_tokens - counts.accepted_tokens;
    });
  }
  void expect_of_every_proposer(std::int64_t least) const {
    EXPECT_THAT(accepted_, testing::Each(testing::Pair(testing::_, testing::Ge(least))));
    EXPECT_THAT(rejected_, testing::Each(testing::Pair(testing::_, testing::Ge(least))));
  }

 private:
  std::map<std::string, std::int64_t> accepted_, rejected_;
};

struct Client {
  Request request;
  Result alone;
  std::optional<Generation> generation;
  Result result;
  bool cancelled = false;
};

TEST(Invisible, RandomArrivalsCancelsPrefixesParkingEvictionsAndGuessesChangeNoAnswer) {
  const std::array languages{
      tiny_language(), with_tiny_draft(tiny_language()),
      with_tiny_draft(tiny_language({}, one_cpu_thread(), reference::Version::V4))};
  GuessCounts guesses;
  std::int64_t cached = 0;
  std::int64_t preemptions = 0;
  int most_parked = 0;
  int cancelled = 0;
  for (std::uint64_t seed = 0; seed < 160 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const LanguageModel& language = languages[seed % 5 == 0 ? 2 : seed % 2];
    Workload workload(language, seed);
    std::vector<Client> clients(16);
    for (Client& client : clients) {
      client.request = workload.request();
      Request cold = client.request;
      cold.shortcut.reset();
      client.alone = run_alone(language, cold);
      workload.predict(client.request, client.alone);
      workload.learn(client.request, client.alone);
    }

    Rig rig(language, workload.options());
    for (int arrived = 0; arrived < std::ssize(clients);) {
      clients[arrived].generation = rig.submit(clients[arrived].request);
      ++arrived;
      most_parked = std::max(most_parked, rig.stats().parked);
      while (!workload.one_in(3)) {
        Client& client = clients[workload.below(arrived)];
        if (workload.one_in(8)) {
          client.cancelled = true;
          client.generation->cancel();
        }
        for (int events = workload.below(8); events > 0; --events) {
          if (std::optional<Event> event = client.generation->next()) client.result.add(*event);
        }
      }
    }

    // The newest first, so that the others must give way while nobody reads them.
    for (auto client = clients.rbegin(); client != clients.rend(); ++client) {
      while (std::optional<Event> event = client->generation->next()) client->result.add(*event);
      const Outcome& outcome = client->result.outcome;
      ASSERT_FALSE(outcome.error) << outcome.error->what();
      for (std::size_t i = 0; i < client->result.answers.size(); ++i)
        expect_same(client->result.answers[i], client->alone.answers[i]);
      cached += outcome.usage.cached_tokens;
      if (client->cancelled && outcome.reason == FinishReason::Cancelled) {
        ++cancelled;
        continue;
      }
      EXPECT_EQ(outcome.reason, client->alone.outcome.reason);
      EXPECT_EQ(outcome.usage.generated_tokens, client->alone.outcome.usage.generated_tokens);
      ASSERT_EQ(client->result.answers.size(), client->alone.answers.size());
      for (const Answer& answer : client->result.answers) EXPECT_TRUE(answer.end);
    }
    const EngineStats stats = rig.stats();
    EXPECT_EQ(stats.running + stats.queued + stats.parked, 0);
    preemptions += stats.preemptions;
    guesses.add(stats.speculation);
    EXPECT_LE(stats.device_cache_bytes, stats.device_cache_budget);
    EXPECT_LE(stats.host_cache_bytes, stats.host_cache_budget);
  }
  EXPECT_GT(cached, 5000);
  EXPECT_GT(cancelled, 10);
  EXPECT_GT(preemptions, 500);
  EXPECT_GT(most_parked, 2);
  guesses.expect_of_every_proposer(50);
}

RUN_ON_EVERY_DEVICE(EngineOnDevices);

/// Kernels vary with the batch there, so each answer is scored afresh on the CPU and not repeated.
TEST_P(EngineOnDevices, EveryTokenHasTheProbabilityThatAColdReadingGivesIt) {
  const LanguageModel judge = tiny_language();
  const std::array languages{tiny_language({}, device()),
                             with_tiny_draft(tiny_language({}, device()))};
  GuessCounts guesses;
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    Workload workload(judge, seed);
    RigOptions options = workload.options();
    options.look_ahead.reset();
    options.times_steps = false;
    options.speculates = seed < 5 ? std::optional(1.1) : std::nullopt;
    Rig rig(languages[seed % 2], options);
    std::vector<std::pair<Request, Generation>> running;
    for (int i = 0; i < 24; ++i) {
      Request request = workload.request();
      request.log_probs = 1;
      if (std::get<Tokens>(request.prompt).empty()) request.prompt = Tokens{1};
      workload.predict(request, run_alone(judge, request));
      running.emplace_back(request, rig.submit(request));
      if (i % 8 == 7) rig.run(greedy(request.prompt, 1));
    }
    for (auto& [request, generation] : running) {
      const Result result = generation.collect();
      result.check();
      for (const Answer& answer : result.answers) {
        const auto& tokens = request.candidates.empty() ? answer.tokens : answer.scored;
        const Result cold = run_alone(judge, {.prompt = request.prompt,
                                              .candidates = {ids_of({.tokens = tokens})},
                                              .state = request.state});
        for (std::size_t i = 0; i < tokens.size(); ++i)
          ASSERT_NEAR(tokens[i].log_prob, cold.answers[0].scored[i].log_prob, 4e-4);
        if (!answer.end->state) continue;
        const std::span read = answer.end->state->tokens();
        const Result again = run_alone(judge, {.prompt = Tokens(read.begin(), read.end()),
                                               .max_tokens = 0,
                                               .state = request.state,
                                               .keep_state = true});
        EXPECT_TRUE(
            all_near(answer.end->state->values(), again.answers[0].end->state->values(), 1e-3));
      }
    }
    guesses.add(rig.stats().speculation);
  }
  guesses.expect_of_every_proposer(1);
}

}  // namespace
}  // namespace godwit::test
