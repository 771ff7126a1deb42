#include "answers.hpp"

namespace godwit::grammar {
namespace {

using Lead = ReplyGrammar::Lead;

const std::vector<Tool> kTools = {
    {"add", "Adds \"two\"\nnumbers", R"({"properties":{"a":{"type":"integer"}},"required":["a"]})"},
    {"note", "", "{}"}};
const std::string kCall = R"({"name": "add", "arguments": {"a": 1}})";
const std::string kFenced = "```json\n" + kCall;
const std::string kTagged = "<tool_call>\n" + kCall + "\n</tool_call>";

/// The text, name and arguments, which must not depend on where the reply is cut.
Texts read(const std::string& reply, bool free_text = true) {
  Texts first;
  for (std::size_t cut = 0; cut <= reply.size(); ++cut) {
    CallReader reader(free_text);
    Texts all(3);
    for (const auto& piece :
         {reader.push(reply.substr(0, cut)), reader.push(reply.substr(cut)), reader.finish()}) {
      all = {all[0] + piece.text, all[1] + piece.name, all[2] + piece.arguments};
    }
    EXPECT_EQ(reader.complete(), !all[1].empty());
    if (cut == 0) first = all;
    EXPECT_EQ(all, first);
  }
  return first;
}

TEST(Reply, TheGrammarBeginsAfterTheReasoning) {
  ReplyGrammar reply{.lead = Lead::Reasoning, .answer = Grammar::kbnf("start ::= 'a'* | 'bc';")};
  EXPECT_EQ(outcome(reply, ">bc\n\n<</think"), "unfinished");
  EXPECT_EQ(outcome(reply, ">bc</think>"), "unfinished");
  EXPECT_EQ(outcome(reply, ">a <</think>bc"), "complete");
  EXPECT_EQ(outcome(reply, "></think>x"), "refused at 9");
  reply.lead = Lead::ClosingTag;
  EXPECT_EQ(outcome(reply, ">a"), "complete");
  EXPECT_EQ(outcome(reply, "a"), "refused at 0");
  // Only where it is no part of the answer may white space come first.
  EXPECT_EQ(outcome(reply, ">\na"), "refused at 1");
  reply.answer = Grammar::json_object();
  EXPECT_EQ(outcome(reply, ">\n{}"), "complete");
  reply.lead = Lead::Name;
  EXPECT_EQ(outcome(reply, " {}"), "complete");
}

TEST(Reply, ATokenMayStraddleTheEndOfTheReasoning) {
  const auto cursor = GrammarCache::shared()
                          .get(piece_tokenizer("test", {"", "></think", ">{", ">x"}),
                               {.lead = Lead::Reasoning, .answer = Grammar::json_object()})
                          ->start();
  EXPECT_FALSE(cursor->accept(1));
  EXPECT_EQ(*cursor->allowed(), TokenMask{0b0100});
}

TEST(Reply, ARequiredCallIsAllThatCanBeWritten) {
  const ReplyGrammar reply{.tools = kTools, .must_call = true, .several_calls = false};
  EXPECT_EQ(outcome(reply, kFenced), "complete");
  EXPECT_EQ(outcome(reply, "Hello"), "refused at 0");
  EXPECT_EQ(outcome(reply, "```json\n{\"name\":\"sub"), "refused at 17");
  EXPECT_EQ(outcome(reply, "```json\n{\"name\":\"note\",\"arguments\":1"), "refused at 35");
}

TEST(Reply, AnOptionalCallFitsItsSchemaOnceItIsOpened) {
  ReplyGrammar reply{.tools = kTools, .several_calls = false};
  EXPECT_EQ(outcome(reply, "So. <tool_call>" + kCall), "complete");
  EXPECT_EQ(outcome(reply, "So. <tool_call>no"), "refused at 15");
  EXPECT_EQ(outcome(reply, kFenced), "complete");
  EXPECT_EQ(outcome(reply, kCall), "complete");
  EXPECT_EQ(outcome(reply, "Hello\n\n" + kCall), "may end");
  EXPECT_EQ(outcome(reply, "```json\n{\"names\": 1}"), "may end");
  EXPECT_EQ(outcome(reply, R"({"name": "add", "arguments": {})"), "refused at 30");
  EXPECT_EQ(outcome(reply, "\u3000{\"name\""), "refused at 9");

  reply.answer = Grammar::json_object();
  EXPECT_EQ(outcome(reply, kFenced), "complete");
  EXPECT_EQ(outcome(reply, R"({"name": 1})"), "complete");
  EXPECT_EQ(outcome(reply, "Hello"), "refused at 0");
}

TEST(Reply, SeveralCallsOfEitherFormAreReadInTheWorldVocabulary) {
  const auto tokenizer = world_tokenizer();
  const auto grammar = GrammarCache::shared().get(tokenizer, {.tools = kTools});
  const std::string note = "\n```json\n{\"name\":\"note\",\"arguments\":{}}\n```\n\n";
  const Texts calls{"add", R"({"a": 1})", "note", "{}"};
  const std::vector<std::pair<std::string, std::string>> replies{
      {"", kTagged + note},
      {"", kFenced + "\n```" + note},
      {"1 < 2.", "1 < 2.\n\n" + kTagged + note}};
  for (const auto& [text, reply] : replies) {
    const auto cursor = grammar->start();
    CallReader reader(true);
    std::string said;
    Texts found;
    bool complete = false;
    for (const TokenId token : tokenizer->encode(reply)) {
      ASSERT_TRUE(!complete && allows(*cursor, token)) << reply;
      complete = cursor->accept(token);
      const CallReader::Piece piece = reader.push(tokenizer->piece(token));
      said += piece.text;
      if (!piece.name.empty()) found.insert(found.end(), {piece.name, ""});
      if (!found.empty()) found.back() += piece.arguments;
    }
    EXPECT_TRUE(complete && reader.complete());
    EXPECT_EQ(said + reader.finish().text, text);
    EXPECT_EQ(found, calls);
  }
  EXPECT_EQ(outcome({.tools = kTools}, kTagged), "may end");
  EXPECT_EQ(outcome({.tools = kTools}, kTagged + "\nSo"), "refused at 64");
}

TEST(Reply, NamesTheToolThatCannotBeUsed) {
  const auto fault = [](const std::vector<Tool>& tools, std::string_view cause) {
    return test::fails_with([&] { return over_bytes({.tools = tools}); },
                            ErrorCode::InvalidArgument, {cause});
  };
  EXPECT_TRUE(fault({{"a b", "", "{}"}}, R"(named "a b")"));
  EXPECT_TRUE(fault({kTools[0], kTools[0]}, R"(Two tools are named "add")"));
  EXPECT_TRUE(fault({{"f", "", R"({"type":"string"})"}}, R"("f" cannot be used. No object)"));
  EXPECT_TRUE(fault({{"f", "", R"({"type":1})"}}, R"("f" cannot be used. In the schema)"));
}

TEST(CallReader, PartsCallsFromText) {
  EXPECT_EQ(read(kFenced), (Texts{"", "add", R"({"a": 1})"}));
  EXPECT_EQ(read(kCall), (Texts{"", "add", R"({"a": 1})"}));
  EXPECT_EQ(read(kCall, false), (Texts{kCall, "", ""}));
  EXPECT_EQ(read("{\n \"name\":\"f\",\"arguments\":{\"}\\\"\\\\\":{}}\n}"),
            (Texts{"", "f", R"({"}\"\\":{}})"}));
  EXPECT_EQ(read("a <" + kTagged), (Texts{"a <", "add", R"({"a": 1})"}));
  EXPECT_EQ(read(kTagged, false), (Texts{"", "add", R"({"a": 1})"}));
  EXPECT_EQ(read(R"("<tool_call>")", false), (Texts{R"("<tool_call>")", "", ""}));
  for (const char* text : {"Hello", "```python", "```json\n[1]", "{\"names\": 1}", "``", "",
                           "<tool <tool_c", "a \n"}) {
    EXPECT_EQ(read(text), (Texts{text, "", ""}));
  }
}

}  // namespace
}  // namespace godwit::grammar
