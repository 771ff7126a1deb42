// How many guesses are accepted. A wrong state in a proposer still gives the right text, so
// invisible_test.cpp cannot see it.

#include "base/random.hpp"
#include "engine/rig.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

const RigOptions kEager{.slots = 1, .chunk_size = 64, .speculates = 1.01};

/// Flat enough that no passage repeats.
Request sampled(Prompt prompt, int max_tokens, std::uint64_t seed = 1) {
  Request request = greedy(std::move(prompt), max_tokens);
  request.sampling = {.temperature = 1.5F, .seed = seed};
  return request;
}

LanguageModel drafting_for_itself(LanguageModel language) {
  language.draft = language.model;
  return language;
}

TEST(Speculation, NoGuessPassesAPlaceWhereAStepMustEnd) {
  const LanguageModel language = tiny_language();
  const auto wakeup = std::make_shared<Wakeup>();
  MatcherWorkers workers(wakeup);
  Sequence sequence(
      std::make_shared<SequenceGroup>(
          prepare_request(greedy(prompt_of(4, 0), 20), language, std::nullopt), 64, wakeup),
      language, workers);
  for (int i = 0; i < 5; ++i) sequence.take_token({9}, 1);
  sequence.slot = {.index = 0, .loaded = true, .position = 5, .cuts = {4, 7}};
  EXPECT_EQ(sequence.room_for_guesses(), 0);
  sequence.slot.position = 7;
  EXPECT_EQ(sequence.room_for_guesses(), 14);
}

RUN_ON_EVERY_DEVICE(SpeculationOnDevices);

TEST_P(SpeculationOnDevices, ADraftThatIsTheModelIsAlwaysRight) {
  Rig rig(drafting_for_itself(tiny_language({}, device())),
          {.slots = 3, .chunk_size = 64, .speculates = 1.01});
  std::vector<Generation> generations;
  generations.reserve(3);
  for (int i = 0; i < 3; ++i)
    generations.push_back(rig.submit(sampled(prompt_of(20 + 70 * i, i), 40 + 10 * i, i)));
  for (Generation& generation : generations) generation.collect().check();
  const ProposerStats draft = rig.stats().speculation.draft;
  EXPECT_GT(draft.proposed_tokens, 100);
  // Elsewhere the two run other kernels, and a random number may fall between their roundings.
  EXPECT_GE(draft.accepted_tokens, draft.proposed_tokens - (on_cpu() ? 0 : 7));
}

TEST_P(SpeculationOnDevices, ASeededRequestThatRunsAloneRepeatsExactly) {
  const LanguageModel language = with_tiny_draft(tiny_language({}, device()));
  Rig rig(language, {.slots = 1,
                     .chunk_size = 64,
                     .host_snapshots = 0,
                     .look_ahead = true,
                     .speculates = 1.1,
                     .times_steps = true});
  Request request = sampled(prompt_of(8, 1), 60);
  request.log_probs = 0;
  const Result first = rig.run(request), second = rig.run(request);
  EXPECT_GT(first.outcome.usage.accepted_tokens, 10);
  EXPECT_EQ(first.outcome.usage.proposed_tokens, second.outcome.usage.proposed_tokens);
  EXPECT_TRUE(std::ranges::equal(first.answers[0].tokens, second.answers[0].tokens, {},
                                 &ScoredToken::log_prob, &ScoredToken::log_prob));
}

/// Plays the verifier, which accepts any number of each proposal.
TEST_P(SpeculationOnDevices, ADraftGuessesAsIfItHadReadOnlyTheAcceptedTokens) {
  const LanguageModel judge = tiny_language();
  const LanguageModel language = drafting_for_itself(tiny_language({}, device()));
  StepCosts costs({});
  std::int64_t read_tokens = 0;
  Draft draft(*language.draft,
              *size_engine(language.model, {.max_batch = 1}, 16, language.draft).speculation.draft,
              costs, read_tokens);
  const auto wakeup = std::make_shared<Wakeup>();
  MatcherWorkers workers(wakeup);
  Random random(1);
  Tokens prompt = prompt_of(12, 1);
  // The second sequence starts from the snapshot that the first leaves.
  for (int turn = 0; turn < 2; ++turn) {
    Sequence sequence(std::make_shared<SequenceGroup>(
                          prepare_request(greedy(prompt, 1000), language, {}), 1000, wakeup),
                      language, workers);
    const std::unique_ptr<Proposer> proposer = draft.proposer_for(sequence);
    for (int step = 0; step < 15; ++step) {
      sequence.take_token({static_cast<TokenId>(1 + random.next() % (kTinyVocabulary - 1))}, 1);
      const auto count = static_cast<int>(1 + random.next() % DraftSizing::kMostGuesses);
      ASSERT_EQ(proposer->offer(sequence.tokens(), count).chances.size(), count);
      proposer->prepare(count);
      const Tokens guesses = proposer->propose(count);
      prompt.assign(sequence.tokens().begin(), sequence.tokens().end());
      ASSERT_EQ(guesses, ids_of(run_alone(judge, greedy(prompt, count)).answers[0]));
      for (const TokenId guess : std::span(guesses).first(random.next() % (count + 1)))
        sequence.take_token({guess}, 1);
    }
    proposer->leave();
    prompt.assign(sequence.tokens().begin(), sequence.tokens().end());
  }
  // Beyond the prompt, it has read only what it had not guessed, and each proposal's last guess.
  EXPECT_LE(read_tokens, 12 + 2 * 30 + 1);
}

TEST(Speculation, TheDraftHasItsOwnPrefixCacheWhichKeepsScopesApart) {
  Rig rig(with_tiny_draft(tiny_language()), kEager);
  const auto draft_reads = [&](const Request& request) {
    const std::int64_t before = rig.stats().speculation.draft_read_tokens;
    EXPECT_GT(rig.run(request).outcome.usage.proposed_tokens, 0);
    return rig.stats().speculation.draft_read_tokens - before;
  };
  Request request = sampled(prompt_of(300, 1), 20);
  EXPECT_GT(draft_reads(request), 300);
  EXPECT_LT(draft_reads(request), 20);
  request.use_cache = false;
  EXPECT_GT(draft_reads(request), 300);
  request.use_cache = true;
  request.tenant = "another";
  EXPECT_GT(draft_reads(request), 300);
}

TEST(Speculation, ADraftWhoseStatesDoNotFitIsRefused) {
  const LanguageModel language = tiny_language();
  std::optional<LoadedModel> draft = language.model;
  draft->definition.program.states.front().width = 1 << 30;
  for (int i = 0; i < 1000; ++i)
    draft->definition.program.states.push_back(draft->definition.program.states.front());
  EXPECT_TRUE(fails_with([&] { size_engine(language.model, {}, 0, draft); }, ErrorCode::OutOfMemory,
                         {"the draft model's states", "is free"}));
}

/// In the World vocabulary, a text that the bias limits to tokens which it spells as they are.
class PredictedText : public testing::TestWithParam<bool> {
 protected:
  PredictedText() {
    for (const char* word :
         {" red", " green", " blue", " cat", " dog", " bird", " sun", " moon", " tree", " fish",
          " road", " ship", " king", " rain", " milk", " gold"})
      request.sampling.bias[language.tokenizer->encode(word).at(0)] = 100;
    request.sampling.temperature = 4;
    request.log_probs = 2;
    options.look_ahead = GetParam();
  }

  /// Runs the request with its own answer as the prediction, after `edit` has changed that.
  Usage predict(const std::function<void(Tokens&)>& edit = [](Tokens&) {}) {
    const Result alone = run_alone(language, request);
    Tokens tokens = ids_of(alone.answers[0]);
    edit(tokens);
    Request predicted = request;
    predicted.prediction = language.tokenizer->decode(tokens);
    Rig rig(language, options);
    const Result result = rig.run(predicted);
    EXPECT_EQ(ids_of(result.answers[0]), ids_of(alone.answers[0]));
    EXPECT_EQ(result.answers[0].tokens.back().log_prob, alone.answers[0].tokens.back().log_prob);
    stats = rig.stats();
    return result.outcome.usage;
  }

  const LanguageModel language = world_language();
  Request request = sampled("Words:", 130);
  RigOptions options = kEager;
  EngineStats stats;
};

INSTANTIATE_TEST_SUITE_P(LookAhead, PredictedText, testing::Bool());

TEST_P(PredictedText, ARightOneIsAcceptedWholeWithAnySampler) {
  const auto expect_accepted = [&] {
    const Usage usage = predict();
    EXPECT_EQ(usage.accepted_prediction_tokens, 130);
    EXPECT_EQ(usage.rejected_prediction_tokens, 0);
    EXPECT_EQ(usage.accepted_tokens, usage.proposed_tokens);
    EXPECT_EQ(usage.accepted_tokens, stats.speculation.prediction.accepted_tokens);
    EXPECT_LE(stats.steps, 8);
  };
  expect_accepted();
  request.sampling.penalties = {0.5F, 0.3F, 0.99F};
  expect_accepted();
  request.sampling.mirostat = Mirostat{3};
  expect_accepted();
  request.constraint = regex_of(language, "[a-z ]*!");
  expect_accepted();
}

TEST_P(PredictedText, ItFindsItsPlaceAgainAfterDifferences) {
  const Usage usage = predict([&](Tokens& tokens) {
    tokens[30] = language.tokenizer->encode(" zebra").at(0);
    tokens.erase(tokens.begin() + 60, tokens.begin() + 63);
    tokens.insert(tokens.begin() + 90, 5, tokens[30]);
  });
  EXPECT_NEAR(usage.accepted_prediction_tokens, 126, 1);
  EXPECT_EQ(usage.accepted_prediction_tokens + usage.rejected_prediction_tokens, 132);
  EXPECT_GT(usage.accepted_tokens, 105);
  EXPECT_LT(stats.steps, 25);
}

TEST_P(PredictedText, ABatchThatIsFullOrAnEngineThatIsToldNotToGuessesNothing) {
  options.speculates.reset();
  EXPECT_EQ(predict().proposed_tokens, 0);
  EXPECT_EQ(stats.steps, 130);

  options.speculates = 1.01;
  options.slots = 40;
  request.n = SpeculationSizing::kMostSequences + 4;
  request.max_tokens = 20;
  const Usage usage = predict();
  EXPECT_EQ(usage.proposed_tokens, 0);
  EXPECT_GE(usage.accepted_prediction_tokens, 20);
}

TEST_P(PredictedText, WhereNothingIsRightFewGuessesAreVerified) {
  options.speculates = 1.12;
  request.max_tokens = 400;
  predict([&](Tokens& tokens) { tokens = language.tokenizer->encode("Something else."); });
  EXPECT_LT(stats.speculation.steps, 8);
}

TEST(Speculation, ForcedTextTakesFewSteps) {
  const LanguageModel language = world_language();
  const std::string forced = ": the quick brown fox jumps over a very lazy dog, and then ";
  Request request = greedy("Say:", 100);
  request.constraint = regex_of(language, "[xyz]" + forced + "[xyz]");
  // A trained model prefers the usual tokens too.
  const Tokens usual = language.tokenizer->encode(forced);
  for (const TokenId token : usual)
    request.sampling.bias[token] =
        20.0F * static_cast<float>(language.tokenizer->piece(token).size());
  Rig rig(language, kEager);
  EXPECT_EQ(ids_of(rig.run(request).answers[0]), ids_of(run_alone(language, request).answers[0]));
  EXPECT_GE(rig.stats().speculation.grammar.accepted_tokens, std::ssize(usual) - 2);
  EXPECT_LE(rig.stats().steps, 5);
}

TEST(Speculation, AHookOnTheHostSeesEachTokenOnce) {
  Gate gate;
  gate.open();
  Request request = greedy(prompt_of(4, 0), 40);
  request.sampling.bias[9] = 100;
  EXPECT_GT(Rig(tiny_language(), kEager).run(request).outcome.usage.accepted_tokens, 25);
  EXPECT_EQ(Rig(tiny_language({gate.hook()}), kEager).run(request).outcome.usage.proposed_tokens,
            0);
}

}  // namespace
}  // namespace godwit::test
