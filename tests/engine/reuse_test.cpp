// What the cache and kept states save.

#include "engine/rig.hpp"

namespace godwit::test {
namespace {

std::int64_t unread(const Result& result) { return result.outcome.usage.cached_tokens; }
std::int64_t read(const Result& result) {
  return result.outcome.usage.prompt_tokens - unread(result);
}

std::int64_t world_length(std::string_view text) {
  return std::ssize(world_tokenizer()->encode(text));
}

std::string opening_of(int words) {
  std::string text = "Hello";
  for (int i = 1; i < words; ++i) text += i % 3 == 0 ? " there" : " again";
  return text;
}

/// A World model that says what it is told.
class Chatting : public testing::TestWithParam<bool> {
 protected:
  Result reply(const Chat& chat, const Tokens& tokens) {
    script.say(tokens);
    return rig.run({.prompt = chat, .sampling = {.temperature = 0}, .log_probs = 2});
  }
  Result reply(const Chat& chat, std::string_view text) {
    return reply(chat, world_tokenizer()->encode(text));
  }
  /// The likeliest token but the scripted one tells whether the state is a cold run's.
  void expect_as_cold(const Chat& chat, const Result& result) {
    script.say(ids_of(result.answers[0]));
    const Result cold =
        run_alone(language, {.prompt = chat, .sampling = {.temperature = 0}, .log_probs = 2});
    EXPECT_EQ(result.answers[0].tokens[0].alternatives[1].log_prob,
              cold.answers[0].tokens[0].alternatives[1].log_prob);
  }

  Script script;
  LanguageModel language = world_language({script.hook()});
  Rig rig{language, {.chunk_size = 256, .look_ahead = GetParam()}};
};

INSTANTIATE_TEST_SUITE_P(LookingAhead, Chatting, testing::Bool());

TEST_P(Chatting, TurnTwoReadsOnlyItsNewTokens) {
  for (const int length : {20, 4000}) {
    Chat chat{{{Role::User, opening_of(length)}}};
    const Result first = reply(chat, " It is a bird.\n\nUser: no");
    EXPECT_EQ(first.answers[0].text, "It is a bird.");
    chat.messages.push_back({Role::Assistant, first.answers[0].text});
    chat.messages.push_back({Role::User, "Why?"});
    const Result second = reply(chat, " So.");
    EXPECT_EQ(read(second), world_length("User: Why?\n\nAssistant:") + (GetParam() ? 0 : 1));
    expect_as_cold(chat, second);
  }
}

TEST_P(Chatting, AReplyThatEndsTheTextIsReadAgainOnlyAfterLookingAhead) {
  Chat chat{{{Role::User, opening_of(50)}}};
  chat.messages.push_back({Role::Assistant, reply(chat, " It is a bird").answers[0].text});
  chat.messages.push_back({Role::User, "Why?"});
  const Result second = reply(chat, " So.");
  EXPECT_EQ(read(second), world_length("\n\nUser: Why?\n\nAssistant:") + (GetParam() ? 4 : 0));
  expect_as_cold(chat, second);
}

TEST_P(Chatting, AReplyThatTokenisesOtherwiseIsReadAgain) {
  Chat chat{{{Role::User, opening_of(50)}}};
  const Tokens spelt = world_tokenizer()->encode(" wor") + world_tokenizer()->encode("ld");
  ASSERT_NE(spelt, world_tokenizer()->encode(" world"));
  const Result first = reply(chat, spelt);
  chat.messages.push_back({Role::Assistant, first.answers[0].text});
  chat.messages.push_back({Role::User, "Why?"});
  const Result second = reply(chat, " So.");
  EXPECT_EQ(unread(second), first.outcome.usage.prompt_tokens);
  expect_as_cold(chat, second);
}

TEST_P(Chatting, WithoutItsReasoningAReplyResumesFromBeforeIt) {
  for (const Reasoning effort : {Reasoning::On, Reasoning::High}) {
    const std::string question = opening_of(effort == Reasoning::On ? 30 : 300);
    Chat chat{{{Role::User, question}}, ChatTemplate::g1(), effort};
    const Result first =
        reply(chat, ">\nLet me see.\n\nYes.\n</think>\nA bird.\n\nIt flies.\n\nUser: x");
    EXPECT_EQ(first.answers[0].reasoning, "Let me see.\n\nYes.");
    EXPECT_EQ(first.answers[0].text, "A bird.\n\nIt flies.");
    EXPECT_GT(first.outcome.usage.reasoning_tokens, 5);
    EXPECT_LT(first.outcome.usage.reasoning_tokens, first.outcome.usage.generated_tokens - 5);
    chat.messages.push_back({Role::Assistant, first.answers[0].text});
    chat.messages.push_back({Role::User, "Why?"});
    const Result second = reply(chat, "></think>So.");
    EXPECT_GE(unread(second), world_length("User: " + question));
    expect_as_cold(chat, second);
  }
}

TEST_P(Chatting, ANewQuestionFindsTheSystemPromptRead) {
  const Message system{Role::System, opening_of(700)};
  reply({{system, {Role::User, opening_of(40)}}}, " A.");
  EXPECT_EQ(read(reply({{system, {Role::User, "What?"}}}, " B.")),
            world_length("User: What?\n\nAssistant:"));
}

TEST_P(Chatting, AHistorysStateIsAShortcutToAnyNextTurn) {
  // Its end is one token with the line feed that follows.
  Chat chat{{{Role::User, "你好"}, {Role::Assistant, "你好。"}}, {}, {}, Chat::Ending::History};
  const Result history = run_alone(language, {.prompt = chat, .max_tokens = 0, .keep_state = true});
  const ModelState state = *history.answers[0].end->state;
  chat.messages.push_back({Role::User, "Why?"});
  chat.ending = Chat::Ending::Reply;
  Request next{.prompt = chat, .sampling = {.temperature = 0}, .log_probs = 2, .shortcut = state};
  script.say(world_tokenizer()->encode(" So."));
  const Result result = rig.run(next);
  EXPECT_EQ(read(result), world_length("User: Why?\n\nAssistant:"));
  expect_as_cold(chat, result);

  next.use_cache = false;
  next.state = state;
  EXPECT_EQ(unread(rig.run(next)), 0) << "it was read from another state";
  next.state = {};
  next.prompt =
      "Something else, and long enough to hold all of the state's tokens, if it began so.";
  EXPECT_EQ(unread(rig.run(next)), 0);
}

TEST(Reuse, TheSamePromptAgainReadsNothing) {
  Rig rig(tiny_language());
  const Request request = greedy(prompt_of(40, 0), 5);
  const Result first = rig.run(request);
  const Result second = rig.run(request);
  EXPECT_EQ(read(second), 0);
  EXPECT_EQ(ids_of(second.answers[0]), ids_of(first.answers[0]));
  EXPECT_EQ(rig.stats().read_tokens, 40);
  EXPECT_EQ(rig.stats().cached_tokens, 40);
}

TEST(Reuse, ASnapshotIsTakenWhereAPromptLeavesAKnownOne) {
  Rig rig(tiny_language());
  const Tokens half = prompt_of(100, 0);
  for (int i = 1; i <= 4; ++i)
    EXPECT_EQ(unread(rig.run(greedy(half + Tokens(100, i), 2))), i <= 2 ? 0 : 100);
}

TEST(Reuse, AShortcutOfOtherSettingsReachesNoOtherRequest) {
  const LanguageModel language = tiny_language();
  Request request{.prompt = prompt_of(40, 0), .max_tokens = 0, .keep_state = true};
  ModelState::Data altered = run_alone(language, request).answers[0].end->state->data();
  for (float& value : altered.values) value = -value;
  const Request plain = greedy(prompt_of(40, 0) + Tokens{1}, 10);
  request = plain;
  request.shortcut = ModelState(std::make_shared<const ModelState::Data>(altered));

  Rig rig(language);
  const Tokens expected = ids_of(run_alone(language, plain).answers[0]);
  EXPECT_NE(ids_of(rig.run(request).answers[0]), expected);
  EXPECT_EQ(ids_of(rig.run(plain).answers[0]), expected);
}

TEST(Reuse, ACacheThatFindsNoHostMemoryMakesDoWithWhatItHas) {
  PrefixCache cache({0, 1, 1000}, {1, 8, 1000}, 10, [](int /*from*/, int to) {
    if (to > 2) throw Error(ErrorCode::OutOfMemory, "none left");
  });
  for (TokenId token = 0; token < 6; ++token) cache.store({0, Tokens{token}}, 99, nullptr);
  EXPECT_EQ(cache.size(), 3);
  for (const TokenId token : {3, 4, 5}) EXPECT_EQ(cache.find({0, Tokens{token}}, false).length, 1);
}

TEST(Reuse, ARequestThatOptsOutNeitherTakesNorLeaves) {
  Rig rig(tiny_language());
  Request request = greedy(prompt_of(40, 0), 5);
  request.use_cache = false;
  rig.run(request);
  EXPECT_EQ(rig.stats().snapshots, 0);
  rig.run(greedy(request.prompt, 5));
  EXPECT_EQ(unread(rig.run(request)), 0);
}

TEST(Reuse, SnapshotsMoveToTheHostAndThenTheLeastRecentlyUsedGo) {
  Rig rig(tiny_language(), {.device_snapshots = 2, .host_snapshots = 2});
  const auto cached = [&](int prompt) {
    return unread(rig.run(greedy(prompt_of(20, prompt), 1))) > 0;
  };
  for (int prompt = 0; prompt < 4; ++prompt) EXPECT_FALSE(cached(prompt));
  EXPECT_EQ(rig.stats().snapshots, 4);
  EXPECT_EQ(rig.stats().device_cache_bytes, rig.stats().host_cache_bytes);
  EXPECT_TRUE(cached(0));
  EXPECT_FALSE(cached(4));
  EXPECT_TRUE(cached(0));
  EXPECT_TRUE(cached(2));
  EXPECT_FALSE(cached(1));
}

TEST(Reuse, CandidatesAndAnswersShareOneReadingOfThePrompt) {
  Rig rig(tiny_language(), {.slots = 4, .host_snapshots = 0});
  rig.run({.prompt = prompt_of(100, 0), .candidates = {"a", "xyz", ""}});
  EXPECT_EQ(rig.stats().read_tokens, 99 + 2) << "each reads the last token, to score its first";

  const Result result = rig.run({.prompt = prompt_of(100, 1),
                                 .sampling = {.seed = 1},
                                 .max_tokens = 1,
                                 .n = 4,
                                 .ignore_end_of_text = true,
                                 .score_prompt = true});
  EXPECT_EQ(rig.stats().read_tokens, 101 + 100);
  EXPECT_EQ(result.answers[3].scored.size(), 99);
  EXPECT_EQ(result.outcome.usage.prompt_tokens, 100);
}

TEST(KeptStates, HoldThePromptAndTheAnswerAndNothingOfWhatEndedIt) {
  const LanguageModel plain = world_language();
  const auto encode = [](std::string_view text) { return world_tokenizer()->encode(text); };
  for (const bool look_ahead : {false, true}) {
    for (const auto& [stop, kept] : std::map<std::string, std::string>{
             {"", " one two three"}, {" two three", " one"}, {"wo th", " one t"}, {" one", ""}}) {
      Script script;
      script.say(encode(" one two three"));
      Rig rig(world_language({script.hook()}), {.look_ahead = look_ahead});
      const Result result = rig.run(
          {.prompt = "Count:", .sampling = {.temperature = 0}, .stop = {stop}, .keep_state = true});
      EXPECT_EQ(result.answers[0].text, kept);
      const Result expected =
          run_alone(plain, {.prompt = "Count:" + kept, .max_tokens = 0, .keep_state = true});
      EXPECT_TRUE(std::ranges::equal(result.answers[0].end->state->values(),
                                     expected.answers[0].end->state->values()))
          << stop;
    }
  }
}

}  // namespace
}  // namespace godwit::test
