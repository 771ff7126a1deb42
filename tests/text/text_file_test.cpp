#include "text/text_file.hpp"

#include "support/errors.hpp"
#include "support/sources.hpp"

namespace godwit::test {
namespace {
using namespace std::string_view_literals;

TEST(TextFile, IsTheSameInEveryMarkedEncoding) {
  for (const std::string_view bytes :
       {"a\0\xF0\x9F\xA6\x86"sv, "\xEF\xBB\xBF\x61\0\xF0\x9F\xA6\x86"sv,
        "\xFF\xFE\x61\0\0\0\x3E\xD8\x86\xDD"sv, "\xFE\xFF\0\x61\0\0\xD8\x3E\xDD\x86"sv}) {
    EXPECT_EQ(read_text(*source_of(bytes)), "a\0🦆"sv);
  }
}

TEST(TextFile, MayBeEmptyOrOnlyAMark) {
  for (const char* bytes : {"", "\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"})
    EXPECT_EQ(read_text(*source_of(bytes)), "");
}

TEST(TextFile, KeepsUnmarkedBytesAsTheyAre) {
  for (const std::string_view bytes : {"a\0b\0"sv, "\xFF"sv, "\xEF\xBB"sv})
    EXPECT_EQ(read_text(*source_of(bytes)), bytes);
}

TEST(TextFile, RefusesTruncatedUtf16) {
  for (const std::string_view bytes : {"\xFF\xFE\x61\0\x62"sv, "\xFF\xFE\x3E\xD8"sv}) {
    EXPECT_TRUE(fails_with([&] { return read_text(*source_of(bytes)); }, ErrorCode::BadFormat,
                           {"damaged UTF-16"}));
  }
}

}  // namespace
}  // namespace godwit::test
