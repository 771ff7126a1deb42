// A prompt that goes on from a state gets the tokens that the unbroken text has there.

#include <gtest/gtest.h>

#include "engine/prepared_request.hpp"
#include "engine/rig.hpp"
#include "support/sources.hpp"

namespace godwit::test {
namespace {

class AddedSpace : public testing::Test {
 protected:
  AddedSpace() {
    language.tokenizer = load_tokenizer(*source_of(R"({"added_tokens": [],
      "normalizer": {"type": "Prepend", "prepend": " "},
      "model": {"type": "BPE", "unk_token": "?", "merges": [],
                "vocab": {"?": 0, " ": 1, "a": 2, "b": 3, "\n": 4}}})"));
  }

  LanguageModel language = tiny_language();
};

TEST_F(AddedSpace, ComesBeforeAPromptButNotBeforeACandidate) {
  Request request{.prompt = std::string("a")};
  request.candidates.emplace_back(std::string(" b"));
  const PreparedRequest order = prepare_request(request, language, std::nullopt);
  EXPECT_EQ(order.prompt, Tokens({1, 2}));
  EXPECT_EQ(order.candidates.at(0), Tokens({1, 3}));
}

TEST_F(AddedSpace, DoesNotComeBeforeAPromptThatContinuesAState) {
  Request request = greedy(std::string("a"), 0);
  request.keep_state = true;
  const std::optional<ModelState> state = run_alone(language, request).answers.at(0).end->state;
  EXPECT_EQ(prepare_request({.prompt = std::string("b")}, language, state).prompt, Tokens{3});
}

TEST_F(AddedSpace, DoesNotShortenAHistory) {
  const Chat chat{{{Role::User, "a"}, {Role::Assistant, "b"}}, {}, {}, Chat::Ending::History};
  const Tokens prompt = prepare_request({.prompt = chat}, language, std::nullopt).prompt;
  EXPECT_TRUE(language.tokenizer->decode(prompt).ends_with(" b\n\n"));
}

TEST(ChatAfterState, ReadsTheTokensOfTheUnbrokenChat) {
  // As in GPT-NeoX's vocabulary, a blank line is one token only if no word follows it.
  LanguageModel language = tiny_language();
  language.tokenizer = load_tokenizer(*source_of(R"json({"added_tokens": [],
    "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\s+(?!\\S)|\\s|\\S"},
                      "behavior": "Isolated", "invert": false},
    "model": {"type": "BPE", "unk_token": "?", "merges": [["\n", "\n"]],
              "vocab": {"<|endoftext|>": 0, "?": 1, "a": 2, "b": 3, "\n": 4, "\n\n": 5}}})json"));
  const auto after = [&](Prompt first, const Message& next) {
    const Request reading{.prompt = std::move(first), .max_tokens = 0, .keep_state = true};
    const std::optional<ModelState> state = run_alone(language, reading).answers.at(0).end->state;
    return Tokens(state->tokens().begin(), state->tokens().end()) +
           prepare_request({.prompt = Chat{{next}}}, language, state).prompt;
  };
  const Message first{Role::System, "a"}, next{Role::User, "b"};
  EXPECT_EQ(after(Chat{{first}, {}, {}, Chat::Ending::History}, next),
            prepare_request({.prompt = Chat{{first, next}}}, language, std::nullopt).prompt);
  for (const char* text : {"a", "a\n"})
    EXPECT_EQ(after(text, next), language.tokenizer->encode("a\n\nUser: b\n\nAssistant:"));
}

}  // namespace
}  // namespace godwit::test
