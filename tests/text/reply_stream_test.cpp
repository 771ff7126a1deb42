#include "text/reply_stream.hpp"

#include "support/property.hpp"

namespace godwit::test {
namespace {

using Strings = std::vector<std::string>;

struct Streamed {
  Strings pieces;  ///< Of the answer: one for each push, and one for the end.
  std::string answer, reasoning;
  std::optional<std::string> stop;
};

Streamed stream(const ReplyRules& rules, const Strings& tokens) {
  ReplyStream reply(std::make_shared<ReplyRules>(rules));
  Streamed all;
  const auto add = [&](const ReplyStream::Text& text) {
    all.answer += all.pieces.emplace_back(text.answer);
    all.reasoning += text.reasoning;
  };
  for (const std::string& token : tokens) add(reply.push(token));
  add(reply.finish());
  if (reply.stop() != nullptr) all.stop = *reply.stop();
  return all;
}

ReplyRules stopping_at(const Strings& stops) { return {Opening::Plain, {}, stops}; }

ReplyRules chat_rules(Opening opening, const Strings& stops = {}) {
  ReplyRules rules(opening, Strings{"\n\nUser:"}, stops);
  rules.trim_start = rules.trim_end = true;
  return rules;
}

TEST(ReplyStream, FindsAStopInsideAndAcrossTokensAndStreamsNoPartOfIt) {
  EXPECT_EQ(stream(stopping_at({"}"}), {"{a", "},", "b"}).pieces, (Strings{"{a", "", "", ""}));
  EXPECT_EQ(stream(stopping_at({"ab"}), {"a", "a", "b"}).pieces, (Strings{"", "a", "", ""}));
  EXPECT_EQ(stream(stopping_at({"\n\nUser"}), {"x\n", "\n", "\nUs", "er"}).answer, "x\n");
  EXPECT_EQ(stream(stopping_at({"", "z"}), {"abc"}).answer, "abc");
}

TEST(ReplyStream, GivesUpAnUnfinishedStopAtTheEnd) {
  const Streamed streamed = stream(stopping_at({"\n\n"}), {"a", "\n"});
  EXPECT_EQ(streamed.pieces, (Strings{"a", "", "\n"}));
  EXPECT_FALSE(streamed.stop);
}

TEST(ReplyStream, HoldsBackHalfACharacterButNotABadByte) {
  EXPECT_EQ(stream(stopping_at({}), {"\xF0\x9F", "\xA6\x86", "\xFF", "a", "\xE9"}).pieces,
            (Strings{"", "🦆", "\uFFFD", "a", "", "\uFFFD"}));
}

TEST(ReplyStream, TrimsTheEndsAndKeepsSpaceWithin) {
  EXPECT_EQ(stream(chat_rules(Opening::Plain), {" ", "\u3000a ", "\t", "b\u00A0", "\n"}).pieces,
            (Strings{"", "a", "", " \tb", "", ""}));
}

TEST(ReplyStream, PartsReasoningFromTheAnswer) {
  const ReplyRules rules = chat_rules(Opening::OpeningTag, {"\n"});
  const Streamed whole = stream(rules, {">\nOne.\nTwo.</", "think", ">\n\n", "<think>Three\nFour"});
  EXPECT_EQ(whole.reasoning, "One.\nTwo.");
  EXPECT_EQ(whole.answer, "<think>Three");

  const Streamed cut = stream(rules, {">One</thi"});
  EXPECT_EQ(cut.reasoning, "One</thi");
  EXPECT_EQ(cut.answer, "");
  EXPECT_EQ(stream(rules, {">One\n\nUser: Two</think>Three"}).stop, "\n\nUser:");
}

TEST(ReplyStream, ExtractsAToolCallThatNoStopStringCuts) {
  // The second stop string holds back the call's opening.
  ReplyRules rules = chat_rules(Opening::Plain, {"1", R"({"name": "add)"});
  rules.calls.emplace(true);
  ReplyStream reply(std::make_shared<ReplyRules>(rules));
  ToolCall call;
  for (const char* token : {R"( {"name")", R"(: "add", )", R"("arguments": {"a": 1)", "}}"}) {
    EXPECT_FALSE(reply.called_tool());
    const ReplyStream::Text text = reply.push(token);
    EXPECT_EQ(text.answer, "");
    call.name += text.call.name;
    call.arguments += text.call.arguments;
  }
  EXPECT_EQ(call, (ToolCall{"add", R"({"a": 1})"}));
  EXPECT_TRUE(reply.called_tool());
  EXPECT_EQ(stream(rules, {"{a", "1}"}).answer, "{a");
}

TEST(ReplyStream, DropsTheEndOfThePromptsTag) {
  EXPECT_EQ(stream(chat_rules(Opening::ClosingTag), {">\n", "> a"}).answer, "> a");
  EXPECT_EQ(stream(chat_rules(Opening::ClosingTag), {"a>"}).answer, "a>");
  EXPECT_EQ(stream(chat_rules(Opening::ClosingTag), {">\n\nUser: a"}).answer, "");
  EXPECT_EQ(stream(chat_rules(Opening::Plain), {">a"}).answer, ">a");
}

TEST(ReplyStream, EndsAtTheFirstStopToBeCompletedHoweverTheBytesAreSplit) {
  const auto word = rc::gen::container<std::string>(rc::gen::element('a', 'b', '\xC3', '\xA9'));
  EXPECT_TRUE(holds(
      [&] {
        const auto stops = *rc::gen::resize(5, rc::gen::container<Strings>(word));
        const auto tokens = *rc::gen::resize(6, rc::gen::container<Strings>(word));
        std::string bytes;
        for (const std::string& token : tokens) bytes += token;

        std::size_t kept = std::string::npos;
        for (std::size_t end = 1; end <= bytes.size() && kept == std::string::npos; ++end) {
          for (const std::string& stop : stops) {
            if (!stop.empty() && bytes.substr(0, end).ends_with(stop))
              kept = std::min(kept, end - stop.size());
          }
        }
        const Streamed streamed = stream(stopping_at(stops), tokens);
        RC_ASSERT(streamed.stop.has_value() == (kept != std::string::npos));
        RC_ASSERT(streamed.answer == stream(stopping_at({}), {bytes.substr(0, kept)}).answer);
        for (const std::string& piece : streamed.pieces)
          RC_ASSERT(Utf8Stream().push(piece) == piece);
      },
      2000));
}

}  // namespace
}  // namespace godwit::test
