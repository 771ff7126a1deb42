#include "text/vocabulary.hpp"

#include <random>

#include "support/errors.hpp"
#include "support/sources.hpp"

namespace godwit {
namespace {
using namespace std::string_literals;
using Pieces = std::vector<std::string>;

const std::string kText = R"(1 '\x00' 1
2 '\x80' 2
3 b'\x80' 1
4 " it's " 6
6 '\\\'\n\r\t' 5
7 'é\u4e2d\U0001f986🦆' 13
)";
const std::string kJson = R"({
  "1": "\u0000", "2": "\u0080", "3": [128], "4": " it's ",
  "7": "é\u4e2d\ud83e\udd86🦆",
  "6": [92, 39, 10, 13, 9]
})";
const Pieces kPieces = {"", "\0"s, "\xc2\x80", "\x80", " it's ", "", "\\'\n\r\t", "é中🦆🦆"};

Pieces pieces_of(std::string_view content) {
  const Vocabulary vocabulary =
      parse_vocabulary("sample", read_vocabulary_file(*test::source_of(content)));
  Pieces pieces;
  for (TokenId id = 0; id < vocabulary.size(); ++id) pieces.emplace_back(vocabulary.piece(id));
  return pieces;
}

std::string with_line_ends(std::string_view text, std::string_view end) {
  std::string result;
  for (const char& c : text) result += c == '\n' ? end : std::string_view(&c, 1);
  return result;
}

testing::AssertionResult refuses(std::string_view content,
                                 std::initializer_list<std::string_view> parts) {
  return test::fails_with([&] { return pieces_of(content); }, ErrorCode::BadFormat, parts);
}

TEST(Vocabulary, ReadsBothFormsHoweverAnEditorSavedThem) {
  for (const std::string& content : {kText, kJson}) {
    EXPECT_EQ(pieces_of(content), kPieces);
    EXPECT_EQ(pieces_of("\xef\xbb\xbf" + content), kPieces);
    EXPECT_EQ(pieces_of("\n \n" + content), kPieces);
    for (const char* end : {"\r\n", "\r", "\n\n", " \t\n  "}) {
      EXPECT_EQ(pieces_of(with_line_ends(content, end)), kPieces);
    }
  }
  EXPECT_EQ(pieces_of("# A comment\n1\t'a'\t1\n2   ' '   1"), Pieces({"", "a", " "}));
}

TEST(Vocabulary, ReadsUtf16InEitherByteOrder) {
  std::string little;
  std::string big;
  for (const char16_t unit : std::u16string_view(u"\ufeff1 'é中🦆' 9\r\n")) {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  EXPECT_EQ(pieces_of(little), Pieces({"", "é中🦆"}));
  EXPECT_EQ(pieces_of(big), Pieces({"", "é中🦆"}));
}

TEST(Vocabulary, NamesTheLineAndCauseInText) {
  EXPECT_TRUE(
      refuses("1 'a' 1\r\n\r\n2 'b' 2", {"sample, line 3:", "1 bytes, but the line says 2"}));
  EXPECT_TRUE(refuses("1 'a' 1\r1 'b' 1", {"line 2:", "id 1 is given twice"}));
  EXPECT_TRUE(refuses("1 'a' 1\n2 'b", {"line 2:", "expected an id, a quoted token"}));
  for (const std::string id : {"x", "-1", "1.0", "4194304", "99999999999999999999"}) {
    EXPECT_TRUE(refuses(id + " 'a' 1", {"line 1:", "expected a token id", id}));
  }
  for (const std::string literal : {"a", "'", "'a\"", "'a'b'", R"('\')", R"('\q')", R"('\x1')",
                                    R"('\ud800')", R"('\U00110000')", R"(b'\u0041')"}) {
    EXPECT_TRUE(refuses("1 " + literal + " 1", {"line 1:", "not a Python string"})) << literal;
  }
}

TEST(Vocabulary, NamesTheLineAndCauseInJson) {
  EXPECT_TRUE(refuses("{\"1\": \"a\",\n\"1\": \"b\"}", {"line 2:", "id 1 is given twice"}));
  EXPECT_TRUE(refuses("{\n\"a\": 1}", {"line 2:", "expected a token id"}));
  EXPECT_TRUE(refuses("{\n\"\": \"a\"}", {"line 2:", "expected a token id"}));
  EXPECT_TRUE(refuses("{\"1\": \"a\",\n\n'2': \"b\"}", {"line 3:", "not valid JSON"}));
  EXPECT_TRUE(refuses("{\"1\": \"a\",\n\"2\": \"b", {"line 2:", "truncated"}));
  for (const std::string value : {"7", "null", "{}", "[256]", "[-1]", "[1.0]", "[[]]", "[\"a\"]"}) {
    EXPECT_TRUE(refuses("{\n\"5\": " + value + "\n}", {"line 2:", "token 5 is neither"})) << value;
  }
}

TEST(Vocabulary, SaysWhatAForeignFileIs) {
  for (const char* content : {"", " \n", "{}"}) EXPECT_TRUE(refuses(content, {"no tokens"}));
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\n", {"git lfs pull"}));
  EXPECT_TRUE(refuses("<!doctype html>\n", {"line 1:", "<!doctype html>"}));
}

TEST(Vocabulary, ThrowsOnlyItsOwnErrorsForAnyDamage) {
  std::mt19937 random(1);
  for (const std::string& original : {kText, kJson}) {
    for (int round = 0; round < 3000; ++round) {
      std::string content =
          original.substr(0, round % 4 == 0 ? 1 + random() % original.size() : original.size());
      const char byte =
          round % 2 == 0 ? original[random() % original.size()] : static_cast<char>(random());
      content[random() % content.size()] = byte;
      try {
        EXPECT_FALSE(pieces_of(content).empty());
      } catch (const Error& error) {
        ASSERT_TRUE(std::string_view(error.what()).starts_with("sample")) << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace godwit
