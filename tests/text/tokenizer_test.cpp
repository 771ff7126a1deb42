#include "text/tokenizer.hpp"

#include <limits>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file_source.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/property.hpp"
#include "support/sources.hpp"

namespace godwit {
namespace {
using Tokens = std::vector<TokenId>;

/// Tries every piece at every position.
Tokens encode_by_search(const Tokenizer& tokenizer, std::string_view text) {
  Tokens tokens;
  while (!text.empty()) {
    TokenId best = 0;
    for (TokenId token = 0; token < tokenizer.size(); ++token) {
      const std::string_view piece = tokenizer.piece(token);
      if (piece.size() >= tokenizer.piece(best).size() && text.starts_with(piece)) best = token;
    }
    tokens.push_back(best);
    text.remove_prefix(tokenizer.piece(best).size());
  }
  return tokens;
}

TEST(ByteTokenizer, UsesEachByteAsItsId) {
  const auto tokenizer = byte_tokenizer();
  const std::string text("a\0\xff", 3);
  EXPECT_EQ(tokenizer->encode(text), Tokens({97, 0, 255}));
  EXPECT_EQ(tokenizer->decode(Tokens{97, 256, 0, -1, 255}), text);
  EXPECT_EQ(tokenizer->size(), 256);
  EXPECT_EQ(tokenizer->end_of_text(), 0);
  EXPECT_EQ(tokenizer->name(), "bytes");
}

TEST(WorldTokenizer, HasNoBytesForItsEndAndItsUnusedIds) {
  const auto tokenizer = world_tokenizer();
  EXPECT_EQ(tokenizer->size(), 65530);
  EXPECT_EQ(tokenizer->end_of_text(), 0);
  EXPECT_EQ(tokenizer->name(), "World");
  for (const TokenId token : {-1, 0, 65530, 65535, std::numeric_limits<TokenId>::max()}) {
    EXPECT_EQ(tokenizer->piece(token), "") << token;
  }
}

TEST(WorldTokenizer, EncodesEveryPieceAsItself) {
  const auto tokenizer = world_tokenizer();
  for (TokenId token = 1; token < tokenizer->size(); ++token) {
    ASSERT_EQ(tokenizer->encode(tokenizer->piece(token)), Tokens{token});
  }
  for (int byte = 0; byte < 256; ++byte) {
    EXPECT_EQ(tokenizer->piece(byte + 1), std::string(1, static_cast<char>(byte)));
  }
}

TEST(WorldTokenizer, RestoresAnyBytes) {
  EXPECT_TRUE(test::holds([](const std::vector<unsigned char>& bytes) {
    const std::string text(bytes.begin(), bytes.end());
    return world_tokenizer()->decode(world_tokenizer()->encode(text)) == text;
  }));
}

TEST(WorldTokenizer, MatchesTheOfficialOneFromEachFormOfItsVocabulary) {
  REQUIRE_FIXTURES();
  const auto folder = test::fixture_path("tokenizer");
  const auto cases = nlohmann::json::parse(test::read_file(folder / "encodings.json"));
  ASSERT_EQ(cases.size(), 191);
  for (const auto& tokenizer :
       {world_tokenizer(), load_tokenizer(*file_source(folder / "rwkv_vocab_v20230424.txt")),
        load_tokenizer(*file_source(folder / "rwkv_vocab_v20230424.json"))}) {
    SCOPED_TRACE(tokenizer->name());
    ASSERT_EQ(tokenizer->size(), world_tokenizer()->size());
    for (TokenId token = 0; token < tokenizer->size(); ++token) {
      ASSERT_EQ(tokenizer->piece(token), world_tokenizer()->piece(token)) << token;
    }
    for (const auto& example : cases) {
      const auto hex = example.at("hex").get<std::string>();
      std::string text;
      for (std::size_t i = 0; i < hex.size(); i += 2) {
        text += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
      }
      const auto expected = example.at("world").get<Tokens>();
      EXPECT_EQ(tokenizer->encode(text), expected) << hex;
      EXPECT_EQ(tokenizer->decode(expected), text) << hex;
    }
  }
}

TEST(Tokenizer, TakesTheLongestPieceOfAnyVocabulary) {
  EXPECT_TRUE(test::holds([] {
    // So few letters make pieces that repeat, and that start one another.
    using Letters = std::vector<int>;
    const Letters alphabet = {0, 1, 128, 255};
    const auto letter = rc::gen::elementOf(alphabet);
    std::string file;
    int id = 0;
    for (const int byte : alphabet) file += fmt::format("{} b'\\x{:02x}' 1\n", ++id, byte);
    for (int left = *rc::gen::inRange(0, 400); left > 0; --left) {
      const Letters piece = *rc::gen::container<Letters>(*rc::gen::inRange(1, 8), letter);
      file += fmt::format("{} b'\\x{:02x}' {}\n", ++id, fmt::join(piece, "\\x"), piece.size());
    }
    const auto tokenizer = load_tokenizer(*test::source_of(file));
    const Letters letters = *rc::gen::container<Letters>(200, letter);
    const std::string text(letters.begin(), letters.end());
    return tokenizer->encode(text) == encode_by_search(*tokenizer, text);
  }));
}

TEST(Tokenizer, NamesAByteThatTheVocabularyLacks) {
  const auto tokenizer = load_tokenizer(*test::source_of("1 'a' 1\n2 'bc' 2"));
  EXPECT_EQ(tokenizer->encode("abc"), Tokens({1, 2}));
  EXPECT_TRUE(test::fails_with([&] { return tokenizer->encode("aab"); }, ErrorCode::InvalidArgument,
                               {"sample", "0x62 at offset 2"}));
}

TEST(Tokenizer, TakesPiecesByIdAndSkipsEmptyOnes) {
  const auto tokenizer = piece_tokenizer("inside", {"", "a", "", "ab", "b", ""});
  EXPECT_EQ(tokenizer->encode("aabb"), Tokens({1, 3, 4}));
  EXPECT_EQ(tokenizer->size(), 5);
  EXPECT_EQ(tokenizer->end_of_text(), 0);
  EXPECT_TRUE(test::fails_with([] { return piece_tokenizer("inside", {"", ""}); },
                               ErrorCode::BadFormat, {"inside", "0 bytes"}));
}

TEST(Tokenizer, HasNoEndIfTheFileUsesZeroForText) {
  EXPECT_EQ(load_tokenizer(*test::source_of("1 'a' 1"))->end_of_text(), 0);
  EXPECT_EQ(load_tokenizer(*test::source_of("0 'a' 1"))->end_of_text(), std::nullopt);
}

}  // namespace
}  // namespace godwit
