#include "text/chat_prompt.hpp"

#include "support/errors.hpp"

namespace godwit::test {
namespace {

using enum Role;

TEST(ChatPrompt, WorldPartsTurnsByABlankLineAndLeavesNoneWithin) {
  const ChatPrompt prompt = render_chat({{{System, "Be brief."},
                                          {User, " a\r\n\r\n \n  b\nc "},
                                          {Assistant, " d\n"},
                                          {Tool, "{}"},
                                          {User, ""}}},
                                        ChatTemplate::world());
  EXPECT_EQ(prompt.text,
            "System: Be brief.\n\nUser: a\n  b\nc\n\nAssistant: d\n\nUser: Function output:\n{}\n\n"
            "User:\n\nAssistant:");
  ASSERT_EQ(prompt.boundaries.size(), 5);
  EXPECT_TRUE(prompt.text.substr(prompt.boundaries[0]).starts_with("User: a"));
  EXPECT_EQ(prompt.text.substr(prompt.boundaries[4]), "Assistant:");
  EXPECT_EQ(prompt.turn_ends, std::vector<std::string>{"\n\n"});
}

TEST(ChatPrompt, RavenHasItsOwnSpeakers) {
  EXPECT_EQ(render_chat({{{User, "a"}}}, ChatTemplate::named("Raven")).text, "Bob: a\n\nAlice:");
}

TEST(ChatPrompt, G1ChoosesItsModeByHowThePromptEnds) {
  const auto render = [](Reasoning reasoning) {
    return render_chat({{{User, "a"}}, {}, reasoning}, ChatTemplate::g1());
  };
  EXPECT_EQ(render(Reasoning::Off).text, "User: a\n\nAssistant: <think>\n</think");
  EXPECT_EQ(render(Reasoning::Off).opening, Opening::ClosingTag);
  EXPECT_EQ(render(Reasoning::On).text, "User: a\n\nAssistant: <think");
  EXPECT_EQ(render(Reasoning::On).opening, Opening::OpeningTag);
  EXPECT_EQ(render(Reasoning::Low).text, "User: a (think a bit)\n\nAssistant: <think");
  EXPECT_EQ(render(Reasoning::High).text, "User: a (think a lot)\n\nAssistant: <think");
  EXPECT_EQ(render(Reasoning::On).turn_ends.front(), "\n\nUser:");
}

TEST(ChatPrompt, AContinuedMessageIsLeftOpen) {
  const ChatPrompt prompt = render_chat(
      {{{User, "a"}, {Assistant, "b\n\nc"}}, {}, {}, Chat::Ending::Continue}, ChatTemplate::g1());
  EXPECT_EQ(prompt.text, "User: a\n\nAssistant: b\n\nc");
  EXPECT_EQ(prompt.opening, Opening::Plain);
}

TEST(ChatPrompt, WhatDoesNotFitIsRefused) {
  const auto refused = [](const Chat& chat, std::string_view part) {
    return fails_with([&] { return render_chat(chat, ChatTemplate::world()); },
                      ErrorCode::InvalidArgument, {part});
  };
  EXPECT_TRUE(refused({}, "no messages"));
  EXPECT_TRUE(refused({{{User, "a"}}, {}, Reasoning::On}, "g1"));
  EXPECT_TRUE(refused({{{User, "a"}}, {}, {}, Chat::Ending::Continue}, "assistant's"));
  EXPECT_TRUE(fails_with([] { return ChatTemplate::named("chatml"); }, ErrorCode::InvalidArgument,
                         {"chatml", "raven"}));
}

TEST(ChatPrompt, TheTemplateFollowsFromTheVocabularyAndTheName) {
  for (const char* name :
       {"rwkv7-g1a-0.1b-20250728-ctx4096", "RWKV7_G0_7.2B", "rwkv7-0.1B-g1", "g1"})
    EXPECT_EQ(guess_chat_template(name, false), ChatTemplate::g1()) << name;
  for (const char* name : {"RWKV-x070-World-0.1B-v2.8", "big1", "demo", ""})
    EXPECT_EQ(guess_chat_template(name, false), ChatTemplate::world()) << name;
  EXPECT_EQ(guess_chat_template("RWKV-4-Raven-1B5", true), ChatTemplate::raven());
}

}  // namespace
}  // namespace godwit::test
