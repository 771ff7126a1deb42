#include "text/template_choice.hpp"

#include "support/errors.hpp"

namespace godwit::test {
namespace {

constexpr const char* kJinjaWithoutThinking =
    "{% for m in messages %}{{ 'User: ' if m.role == 'user' else 'Assistant: ' }}{% endfor %}";
constexpr const char* kJinjaWithThinking =
    "{% for m in messages %}User: {{ m.content }}{% endfor %}{{ 'Assistant: <think' }}";

std::string_view chosen_for(TemplateEvidence evidence) {
  if (evidence.version == 0) evidence.version = 7;
  return template_name(choose_chat_template(evidence).format);
}

TEST(TemplateChoice, ANameTellsTheSeries) {
  for (const char* name :
       {"rwkv7-g1a-0.1b-20250728-ctx4096", "RWKV7_G0_7.2B", "rwkv7-0.1B-g1", "g1", "rwkv7g1a3.pth",
        "RWKV7-G1k-1.5B-20260930", "RWKV7-1.5B-20260805", "RWKV/RWKV7-13.3B-20260805",
        "RWKV7 1.5B 20260805", "RWKV7-1.5B-20260805.Q4_K_M.gguf"})
    EXPECT_EQ(chosen_for({.names = {name}}), "g1") << name;
  for (const char* name : {"RWKV-x070-World-0.1B-v2.8", "rwkv7-2.9B-world", "RWKV7-0.1B-20241210",
                           "RWKV7-Goose-World3-1.5B-HF"})
    EXPECT_EQ(chosen_for({.names = {name}}), "world") << name;
  for (const char* name : {"rwkv-3", "model", "big1", "rwkv7-w4-g128", "underworld", "hello-world",
                           "rwkv-worldbuilding", ""})
    EXPECT_EQ(chosen_for({.names = {name}}), "rwkv7") << name;
  EXPECT_EQ(chosen_for({.names = {"rwkv-3", "g1-tuned", "world"}}), "g1");
}

TEST(TemplateChoice, APublishedTemplateIsRecognised) {
  EXPECT_EQ(chosen_for({.published = kJinjaWithThinking}), "g1");
  EXPECT_EQ(chosen_for({.published = kJinjaWithoutThinking}), "world");
  EXPECT_EQ(chosen_for({.published = "rwkv-world"}), "rwkv7");
  EXPECT_EQ(chosen_for({.published = "<|im_start|>assistant\n<think>"}), "rwkv7");
  for (const char* name : {"world", "g1", "rwkv7", "raven"})
    EXPECT_EQ(chosen_for({.published = jinja_template(ChatTemplate::named(name))}), name);
}

TEST(TemplateChoice, StrongerEvidenceComesFirst) {
  EXPECT_EQ(chosen_for({"world", kJinjaWithThinking, {"rwkv7-g1"}}), "world");
  EXPECT_EQ(chosen_for({"", kJinjaWithThinking, {"rwkv7-world"}}), "world");
  EXPECT_EQ(chosen_for({"", "rwkv-world", {"rwkv7-g1"}}), "g1");
  EXPECT_EQ(chosen_for({"", "rwkv-world", {"g1"}, 4, true}), "raven");
}

TEST(TemplateChoice, ItSaysWhyAndWhetherAnythingTold) {
  const TemplateChoice stored = choose_chat_template({.stored = "g1", .version = 7});
  EXPECT_EQ(stored.reason, "g1, stored in the file");
  EXPECT_TRUE(stored.known);
  EXPECT_FALSE(choose_chat_template({.published = "rwkv-world", .version = 7}).known);
  const TemplateChoice older = choose_chat_template({.names = {"rwkv-3"}, .version = 6});
  EXPECT_EQ(older.format, ChatTemplate::world());
  EXPECT_FALSE(older.known);
}

TEST(TemplateChoice, AStoredTemplateComesBackWhole) {
  for (const ChatTemplate& format :
       {ChatTemplate::world(), ChatTemplate::g1(), ChatTemplate::rwkv7(), ChatTemplate::raven(),
        ChatTemplate{"Note", "问 \"Q\"", "A\\", true, false, false}})
    EXPECT_EQ(choose_chat_template({.stored = serialise_template(format)}).format, format);
}

TEST(TemplateChoice, ADamagedOneIsRefused) {
  for (const char* stored : {"g2", "{\"user\":", "{\"user\":\"Q\"}", "[]", "3", "\xff"}) {
    EXPECT_TRUE(fails_with([&] { return choose_chat_template({.stored = stored}); },
                           ErrorCode::BadFormat, {"damaged", "--template"}));
  }
}

}  // namespace
}  // namespace godwit::test
