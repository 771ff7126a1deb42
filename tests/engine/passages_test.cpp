#include "engine/passages.hpp"

#include <array>

#include "base/file_source.hpp"
#include "base/random.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/sources.hpp"

namespace godwit::test {
namespace {
using Tokens = std::vector<TokenId>;
using Strings = std::vector<std::string>;

/// Each passage of byte tokens as "context|predicted".
Strings spell(const Passages& passages) {
  Strings all;
  while (const std::optional<Passage> passage = passages()) {
    all.push_back(byte_tokenizer()->decode(passage->tokens).insert(passage->context, "|"));
  }
  return all;
}

Passages text(std::string_view content, int length) {
  return text_passages(source_of(content), byte_tokenizer(), '^', length);
}

Passages lambada(std::string_view content) {
  return lambada_passages(source_of(content), byte_tokenizer(), '^');
}

TEST(TextPassages, PredictEveryTokenOnce) {
  EXPECT_EQ(spell(text("abcdefg", 3)), Strings({"^|abc", "^|def", "^|g"}));
  EXPECT_EQ(spell(text("abc", 3)), Strings({"^|abc"}));
  EXPECT_EQ(spell(text("", 3)), Strings());
  EXPECT_EQ(spell(first_passages(text("abcdefg", 2), 2)), Strings({"^|ab", "^|cd"}));
}

TEST(TextPassages, LeaveOutAByteOrderMark) {
  EXPECT_EQ(spell(text("\xEF\xBB\xBFhi", 3)), Strings({"^|hi"}));
  EXPECT_EQ(spell(text(std::string_view("\xFF\xFEh\0i\0", 6), 3)), Strings({"^|hi"}));
}

/// Records its longest read.
class MeasuredSource final : public ByteSource {
 public:
  explicit MeasuredSource(std::string_view content) : inner_(source_of(content)) {}
  [[nodiscard]] const std::string& name() const override { return inner_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return inner_->size(); }

  mutable std::uint64_t longest_read = 0;

 private:
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    longest_read = std::max(longest_read, length);
    return inner_->read(offset, length);
  }

  std::shared_ptr<const ByteSource> inner_;
};

TEST(Passages, ReadALargeFileInParts) {
  constexpr int kLines = 2500;
  const std::string line = R"({"text": ")" + std::string(1000, 'a') + " b\"}\r\n";
  std::string content = "\xEF\xBB\xBF";
  for (int i = 0; i < kLines; ++i) content += line;
  const auto source = std::make_shared<MeasuredSource>(content);
  const auto tokenizer = byte_tokenizer();
  EXPECT_EQ(count_passages(lambada_passages(source, tokenizer, '^'), *tokenizer).passages, kLines);
  EXPECT_EQ(count_passages(text_passages(source, tokenizer, '^', 1000), *tokenizer).bytes,
            kLines * std::ssize(line));
  EXPECT_LT(source->longest_read, content.size() / 2);
}

TEST(TextPassages, HaveTheTokensOfTheWholeText) {
  const std::array fragments = {"tide", "s", " ", "  ", "\n", ".", "\u4e2d", "e\u0301", "'s"};
  Random random(1);
  std::string content;
  while (content.size() < 500'000) content += fragments[random.next() % fragments.size()];
  const auto bpe = load_tokenizer(*file_source(source_path("tests/text/data/tokenizer.json")));
  for (const auto& tokenizer : {world_tokenizer(), bpe}) {
    const Passages passages = text_passages(source_of(content), tokenizer, 0, 1000);
    Tokens joined;
    while (const std::optional<Passage> passage = passages()) {
      joined.insert(joined.end(), passage->tokens.begin() + 1, passage->tokens.end());
    }
    EXPECT_TRUE(joined == tokenizer->encode(content)) << tokenizer->name();
  }
}

TEST(TextPassages, PlaceAByteThatHasNoToken) {
  const Passages passages = text_passages(source_of(std::string(70'000, 'a') + "b"),
                                          piece_tokenizer("letters", {"", "a"}), 0, 100'000);
  EXPECT_TRUE(fails_with(passages, ErrorCode::InvalidArgument,
                         {"sample, counting from byte 65536", "0x62 at offset 4464"}));
}

TEST(LambadaPassages, PredictTheLastWord) {
  const Passages passages =
      lambada("{\"text\": \"a b\\nc d\", \"id\": 1}\r\n\r\n {\"text\": \"e  fg \"}");
  const PassageCounts counts = count_passages(passages, *byte_tokenizer());
  EXPECT_EQ(counts.passages, 2);
  EXPECT_EQ(counts.tokens, 12);
  EXPECT_EQ(counts.predicted_bytes, 5);
  EXPECT_EQ(spell(passages), Strings({"^a b\nc| d", "^e | fg"}));
}

TEST(LambadaPassages, NameABadLine) {
  for (const std::string line : {"plain text", "[1]", R"({"text": 1})", R"({"Text": "a b"})",
                                 R"({"text": "a b")", R"({"text": "word"})", R"({"text": ""})"}) {
    EXPECT_TRUE(fails_with([&] { return spell(lambada("{\"text\": \"a b\"}\r\n\r\n" + line)); },
                           ErrorCode::BadFormat, {"sample, line 3: "}))
        << line;
  }
}

}  // namespace
}  // namespace godwit::test
