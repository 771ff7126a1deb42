// A tokenizer that puts a space before a text must not put one within it.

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

}  // namespace
}  // namespace godwit::test
