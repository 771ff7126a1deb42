#include "text/utf8_stream.hpp"

#include "support/property.hpp"
#include "text/unicode.hpp"

namespace godwit {
namespace {

/// The stream's whole output, with '?' for U+FFFD.
std::string repaired(std::string_view bytes) {
  Utf8Stream stream;
  std::string text = stream.push(bytes);
  text += stream.finish();
  for (std::size_t at = 0; (at = text.find("\uFFFD")) != std::string::npos;)
    text.replace(at, 3, "?");
  return text;
}

TEST(Utf8Stream, HoldsBackAnIncompleteCharacter) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xf0\x9f"), "a");
  EXPECT_EQ(stream.push("\xa6"), "");
  EXPECT_EQ(stream.push("\x86z\xc3"), "🦆z");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
  EXPECT_EQ(stream.push("\xa9"), "\uFFFD");
}

TEST(Utf8Stream, PassesEveryCharacterUnchanged) {
  std::string text;
  for (char32_t c = 0; c <= 0x10FFFF; ++c) {
    if (is_scalar_value(c)) append_utf8(c, text);
  }
  EXPECT_TRUE(Utf8Stream().push(text) == text);
}

TEST(Utf8Stream, ReplacesEachMaximalSubpart) {
  EXPECT_EQ(repaired("\xc0\xaf\xe0\x9f\xbf\xf0\x8f\xbfz"), "????????z");  // Overlong.
  EXPECT_EQ(repaired("\xed\xa0\x80\xed\xbf\xbfz"), "??????z");            // Surrogates.
  EXPECT_EQ(repaired("\xf4\x90\x80\x80\xf5\xffz\x80\xbf"), "??????z??");  // Out of range.
  EXPECT_EQ(repaired("\xe1\x80\xe2\xf0\x91\x92\xf1\xbfz"), "????z");      // Cut short.
}

TEST(Utf8Stream, GivesValidTextHoweverTheInputIsSplit) {
  EXPECT_TRUE(test::holds(
      [] {
        const std::string edges = "a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xe1\xed\xf0\xf4\xf5";
        const auto bytes = *rc::gen::container<std::string>(rc::gen::elementOf(edges));
        Utf8Stream whole;
        Utf8Stream split;
        std::string joined;
        for (std::size_t at = 0; at < bytes.size();) {
          const std::size_t length = *rc::gen::element(0, 1, 2, 3, 4);
          const std::string part = split.push(bytes.substr(at, length));
          if (Utf8Stream().push(part) != part) return false;
          joined += part;
          at += length;
        }
        return joined == whole.push(bytes) && split.finish() == whole.finish();
      },
      300));
}

}  // namespace
}  // namespace godwit
