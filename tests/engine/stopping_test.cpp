// What ends an answer, and the penalty that depends on its prompt.

#include <algorithm>
#include <set>

#include "engine/rig.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

class Stopping : public testing::Test {
 protected:
  Answer say(const std::string& text, Request request) {
    script.say(language.tokenizer->encode(text));
    request.sampling.temperature = 0;
    request.use_cache = false;  // The cache would keep the script's first word.
    return rig.run(request).answers[0];
  }
  [[nodiscard]] TokenId id_of(const std::string& word) const {
    return language.tokenizer->encode(word).at(0);
  }

  Script script;
  LanguageModel language = world_language({script.hook()});
  Rig rig{language, {.look_ahead = false}};
};

TEST_F(Stopping, AStopTokenEndsTheAnswerAndIsLeftOutOfTextAndState) {
  Request request{.prompt = "Count:", .stop_tokens = {id_of(" two")}, .keep_state = true};
  for (const std::string kept : {" one", " one two"}) {
    const Answer answer = say(" one two three", request);
    EXPECT_EQ(answer.text, kept);
    EXPECT_EQ(ids_of(answer), language.tokenizer->encode(" one two"));
    EXPECT_EQ(answer.end->reason, FinishReason::Stop);
    EXPECT_TRUE(std::ranges::equal(answer.end->state->tokens(),
                                   language.tokenizer->encode("Count:" + kept)));
    request.include_stop = true;
  }
}

TEST_F(Stopping, AnIncludedStopStringStaysButNotATemplates) {
  Request request{.prompt = Chat{{{Role::User, "Count"}}}, .stop = {"tw", "!\n"}};
  request.include_stop = true;
  EXPECT_EQ(say(" one two three", request).text, "one tw");
  EXPECT_EQ(say(" one!\nthree", request).text, "one!\n");
  EXPECT_EQ(say(" one\n\nUser: three", request).text, "one");
}

TEST_F(Stopping, NothingEndsAnAnswerBeforeMinTokens) {
  Request request{.prompt = "Count:", .max_tokens = 9, .stop = {" one"}, .min_tokens = 2};
  EXPECT_EQ(say(" one two one three", request).text, " one two");

  request.stop_tokens = {id_of(" two")};
  request.min_tokens = 5;
  const Tokens ids = ids_of(say(" two", request));
  ASSERT_EQ(ids.size(), 6);
  EXPECT_EQ(std::ranges::count(ids, id_of(" two")), 0);
  EXPECT_EQ(std::ranges::find(ids, 0) - ids.begin(), 5);

  request.min_tokens = 10;
  EXPECT_TRUE(fails_with([&] { rig.run(request); }, ErrorCode::InvalidArgument, {"min_tokens"}));
}

RUN_ON_EVERY_DEVICE(Repetition);

TEST_P(Repetition, ScalesTheLogitsOfThePromptAndTheAnswer) {
  constexpr float kPenalty = 1.7F;
  constexpr int kLength = 12;
  const LanguageModel plain = tiny_language();
  Rig rig(tiny_language({}, device()));
  const Tokens prompt = prompt_of(60, 1);
  std::set<Tokens> answers{ids_of(rig.run(greedy(prompt, kLength)).answers[0])};
  for (const int window : {0, 5}) {
    Request request = greedy(prompt, kLength);
    request.n = 2;
    request.sampling.penalties = {.repetition = kPenalty, .repetition_window = window};
    Tokens tokens = prompt;
    for (int n = 0; n < kLength; ++n) {
      const std::vector<float> all = Expected::from_model(plain.model, tokens).logits;
      std::vector<float> logits(all.end() - kTinyVocabulary, all.end());
      for (const TokenId id :
           std::set(window == 0 ? tokens.begin() : tokens.end() - window, tokens.end()))
        logits[id] = logits[id] > 0 ? logits[id] / kPenalty : logits[id] * kPenalty;
      tokens.push_back(static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin()));
    }
    for (const Answer& answer : rig.run(request).answers) {
      EXPECT_EQ(prompt + ids_of(answer), tokens) << window;
      answers.insert(ids_of(answer));
    }
  }
  EXPECT_EQ(answers.size(), 3);
}

}  // namespace
}  // namespace godwit::test
