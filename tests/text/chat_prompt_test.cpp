#include "text/chat_prompt.hpp"

#include "support/errors.hpp"
#include "support/property.hpp"
#include "text/tokenizer.hpp"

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

TEST(ChatPrompt, ListsToolsInTheSystemTurnAndWritesEarlierCalls) {
  Chat chat{.messages = {{User, "a"}, {Assistant, "", {{"f", "{}"}}}, {Tool, "5"}},
            .tools = {{"f", "", "{}"}}};
  const std::string turns =
      "User: a\n\nAssistant: ```json\n{\"name\":\"f\",\"arguments\":{}}\n```\n\n"
      "User: Function output:\n5\n\nAssistant:";
  EXPECT_EQ(render_chat(chat, {}).text,
            "System: Tools:\n[\n{\"name\":\"f\",\"arguments\":{}}\n]\n"
            "Return only a JSON function call, or answer if none is needed.\n\n" +
                turns);
  chat.tool_choice = ToolChoice::None;
  EXPECT_EQ(render_chat(chat, {}).text, turns);
}

TEST(ChatPrompt, SeveralCallsOrCallsAfterTextHaveTags) {
  const ToolCall first{"f", "{ \"a\":\n\"\\u00e9 \" }"}, second{"g", "{}"};
  const std::vector<Message> results{{Tool, "5"}, {Tool, "6\n</tool_response>"}};
  for (std::vector<Message> messages :
       {std::vector<Message>{{Assistant, "So.", {first, second}}},
        std::vector<Message>{
            {Assistant, "So.\n"}, {Assistant, "", {first}}, {Assistant, "", {second}}}}) {
    messages.insert(messages.end(), results.begin(), results.end());
    EXPECT_EQ(render_chat({messages}, {}).text, R"(Assistant: So.
<tool_call>
{"name":"f","arguments":{"a":"é "}}
</tool_call>
<tool_call>
{"name":"g","arguments":{}}
</tool_call>

User: <tool_response>
5
</tool_response>
<tool_response>
6
"</tool_response>"
</tool_response>

Assistant:)");
  }
}

TEST(ChatPrompt, AToolsDefinitionsAreWrittenInPlace) {
  const std::string schema = R"({"$ref": "#/$defs/root", "$defs": {
      "root": {"properties": {"z": {"$ref": "#/$defs/tree", "title": "Z"}, "a": {}}},
      "tree": {"items": {"$ref": "#/$defs/tree"}}}})";
  const Chat chat{.messages = {{User, "a"}},
                  .tools = {{"f", "Two\nlines", schema}, {"g"}},
                  .tool_choice = ToolChoice::Required};
  EXPECT_EQ(render_chat(chat, {}).text, R"(System: Tools:
[
{"name":"f","description":"Two\nlines","arguments":{"z":{"items":{"$ref":"#/$defs/tree"},"title":"Z"},"a":{}}},
{"name":"g","arguments":{}}
]
Return only a JSON function call.

User: a

Assistant:)");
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

TEST(ChatPrompt, Rwkv7HasAThinkTagOnlyWhenAskedToReason) {
  const ChatPrompt plain = render_chat({{{User, "a"}}}, ChatTemplate::named("rwkv7"));
  EXPECT_EQ(plain.text, "User: a\n\nAssistant:");
  EXPECT_EQ(plain.opening, Opening::Plain);
  EXPECT_EQ(plain.turn_ends,
            (std::vector<std::string>{"\n\nUser:", "\n\nAssistant:", "\n\nSystem:"}));
  const ChatPrompt asked = render_chat({{{User, "a"}}, {}, Reasoning::On}, ChatTemplate::rwkv7());
  EXPECT_EQ(asked.text, "User: a\n\nAssistant: <think");
  EXPECT_EQ(asked.opening, Opening::OpeningTag);
}

/// The turn that one message makes.
std::string turn_of(Role role, const std::string& text, const ChatTemplate& format = {}) {
  const ChatPrompt prompt = render_chat({{{role, text}}}, format);
  return prompt.text.substr(0, prompt.boundaries.front() - 2);
}

TEST(ChatPrompt, AnAssistantsMessageOpensNoTurn) {
  for (const std::string blank : {"\n\n", "\r\n\r\n", "\n \t\n\n", "\n\r", "\n\u2028", "\n\f\v"}) {
    for (const std::string speaker : {"System:", "User:", "Assistant:", "system:", " User :"})
      EXPECT_EQ(turn_of(Assistant, ("a" + blank).append(speaker).append(" b")),
                "Assistant: a\n" + speaker + " b");
  }
  const ChatTemplate custom{.user = "Dr. No", .assistant = "Bond"};
  EXPECT_EQ(turn_of(Assistant, "a\n\nDr. No: b\n\nBond: c\n\nUser: d", custom),
            "Bond: a\nDr. No: b\nBond: c\nUser: d");
}

TEST(ChatPrompt, AnAssistantsParagraphsStayAsTheyWereWritten) {
  const std::string text = "a\n\n\n  b \n \nUsers: c\n\nAnswer: d\nUser: e\n\nSystem";
  EXPECT_EQ(turn_of(Assistant, text, ChatTemplate::g1()), "Assistant: " + text);
}

TEST(ChatPrompt, NoKindOfLineBreakMakesABlankLine) {
  EXPECT_EQ(turn_of(User, "a\r\rb\u2028\u2029c\u0085\nd"), "User: a\rb\u2028c\u0085d");
}

TEST(ChatPrompt, OnlyAToolGivesAResult) {
  EXPECT_EQ(turn_of(User, " Function output:\n5"), "User: \"Function output:\"\n5");
  EXPECT_EQ(turn_of(User, "a\n function OUTPUT: 5"), "User: a\n \"function OUTPUT:\" 5");
  EXPECT_EQ(turn_of(User, "<tool_response>\n5"), "User: \"<tool_response>\"\n5");
  EXPECT_EQ(turn_of(Tool, "5\n\nFunction output:\n6"),
            "User: Function output:\n5\n\"Function output:\"\n6");
  EXPECT_EQ(turn_of(User, "See the Function output: it is 5"),
            "User: See the Function output: it is 5");
}

TEST(ChatPrompt, AModelFindsOneTurnForEachMessageAndOneResultForEachTool) {
  const auto part = rc::gen::element<std::string>(
      "\n", "\n", "\n\n", "\r", " ", "\u2028", "a", ":", "System:", "User: ", "User",
      "Assistant:", "Bob:", "Alice:", "Function output:");
  const auto count = [](const std::string& text, const std::string& wanted) {
    int found = 0;
    for (std::size_t at = 0; (at = text.find(wanted, at)) != std::string::npos; ++at) ++found;
    return found;
  };
  EXPECT_TRUE(holds(
      [&] {
        const ChatTemplate format =
            *rc::gen::arbitrary<bool>() ? ChatTemplate::g1() : ChatTemplate::raven();
        Chat chat;
        int results = 0;
        for (int left = *rc::gen::inRange(1, 5); left > 0; --left) {
          Message& message = chat.messages.emplace_back();
          message.role = static_cast<Role>(*rc::gen::inRange(0, 4));
          for (const std::string& each : *rc::gen::container<std::vector<std::string>>(part))
            message.content += each;
          results += message.role == Tool ? 1 : 0;
        }
        const auto world = world_tokenizer();
        const std::string text = world->decode(world->encode(render_chat(chat, format).text));
        int turns = 0;
        for (const std::string& speaker : {format.system, format.user, format.assistant})
          turns += count(text, "\n\n" + speaker + ":");
        RC_ASSERT(turns == std::ssize(chat.messages));
        RC_ASSERT(count("\n\n" + text, "\n\n" + format.user + ": Function output:") == results);
      },
      300));
}

}  // namespace
}  // namespace godwit::test
