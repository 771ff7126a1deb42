#include <thread>

#include "answers.hpp"
#include "base/random.hpp"

namespace godwit::grammar {
namespace {

std::shared_ptr<const Constraint> over_pieces(const Texts& pieces, const Grammar& grammar) {
  return GrammarCache::shared().get(piece_tokenizer("test", pieces), {.answer = grammar});
}

std::shared_ptr<CompiledGrammar> with_cache_of(std::size_t bytes, const Grammar& grammar) {
  return std::make_shared<CompiledGrammar>(compile_reply({.answer = grammar}),
                                           std::make_shared<TokenIndex>(byte_tokenizer()),
                                           CompiledGrammar::Options{.cache_bytes = bytes});
}

TEST(Masks, HoldExactlyTheTokensThatTheParserReads) {
  const auto tokenizer = world_tokenizer();
  const TokenIndex index(tokenizer);
  const Grammar schema = Grammar::json_schema(R"({"properties": {
      "a": {"type": "string", "minLength": 2, "maxLength": 20},
      "b": {"type": "string", "pattern": "^[^x]{0,5}x"}}, "additionalProperties": true})");
  Masks masks(std::make_shared<Network>(compile_reply({.answer = schema})), index);
  Parser& parser = masks.parser();
  StateId state = parser.start();
  for (const char byte :
       std::string("{\n \"a\": \"龘 \\u00e9 so, to the end\", \"b\":\"ax🦆\",\"c\":[\"d\"]")) {
    parser.renew_budget();
    TokenMask expected(index.plain_up_to(0).size());
    for (TokenId token = 1; token < tokenizer->size(); ++token) {
      if (parser.next(state, tokenizer->piece(token)) != Parser::kDead) allow(token, expected);
    }
    ASSERT_TRUE(*masks.cached(state, true) == expected) << "before " << byte;
    state = parser.next(state, static_cast<std::uint8_t>(byte));
    ASSERT_NE(state, Parser::kDead) << byte;
  }
}

TEST(Masks, AreSharedByCountsFarFromTheirBoundsAndExactNearThem) {
  const TokenIndex index(piece_tokenizer("test", {"", "a", "aa", "aaaaa", "b", "ab", "aaaab", "bc",
                                                  "baaaa", "c", "abc", "bbbbb", "bbbbc"}));
  for (const char* regex : {"(a{20,45}b){18,40}c", "((a?){30}b){40,}c", "(a{0,30}b){0,40}c"}) {
    const auto network =
        std::make_shared<Network>(compile_reply({.answer = Grammar::regex(regex)}));
    Masks masks(network, index), exact(network, index);
    StateId state = masks.parser().start(), twin = exact.parser().start();
    for (int group = 0; group < 40; ++group) {
      for (const char byte : times(21 + group % 10, "a") + "b") {
        ASSERT_EQ(*masks.cached(state, true), exact.compute(twin, true)) << regex << group;
        state = masks.parser().next(state, static_cast<std::uint8_t>(byte));
        twin = exact.parser().next(twin, static_cast<std::uint8_t>(byte));
        ASSERT_NE(state, Parser::kDead) << regex;
      }
    }
  }
  Parser parser(std::make_shared<Network>(
      compile_reply({.answer = Grammar::json_schema(R"({"type": "array", "maxItems": 999})")})));
  const auto after = [&](int items) {
    return parser.stand_in(parser.next(parser.start(), "[" + times(items, "1,")), 5);
  };
  EXPECT_EQ(after(10), after(900));
  EXPECT_NE(after(10), after(997));
}

TEST(Masks, ASentenceEndsOnlyAtTheEndOfAToken) {
  const auto grammar = over_pieces({"", "ok", "oka", "y", "okay", "okx", "", "ok"},
                                   Grammar::kbnf(R"(start ::= "ok" | "okay";)"));
  const auto cursor = grammar->start();
  // From the first token on, and with no id that lacks bytes.
  EXPECT_EQ(*cursor->allowed(), TokenMask{0b10010110});
  EXPECT_FALSE(cursor->accept(2));
  EXPECT_TRUE(cursor->accept(3));
  EXPECT_TRUE(grammar->start()->accept(4));
}

TEST(Masks, ADeadEndAndARefusedTokenAreErrors) {
  const auto cursor = over_pieces({"", "a", "c"}, Grammar::regex("ab"))->start();
  EXPECT_TRUE(test::fails_with([&] { return cursor->accept(2); }, ErrorCode::InvalidArgument,
                               {"does not allow token 2"}));
  EXPECT_FALSE(cursor->accept(1));
  EXPECT_TRUE(test::fails_with([&] { return cursor->allowed(); }, ErrorCode::InvalidArgument,
                               {"dead end"}));
}

TEST(Masks, WorkForOneTokenIsLimited) {
  const auto cursor =
      over_pieces({"", times(1000, "a")}, Grammar::kbnf("start ::= e '.'; e ::= e e | 'a';"))
          ->start();
  EXPECT_TRUE(test::fails_with([&] { return cursor->allowed(); }, ErrorCode::InvalidArgument,
                               {"20000000 steps for one token"}));
}

TEST(Masks, StatesRecurUnderRightRecursion) {
  Parser parser(std::make_shared<Network>(
      compile_reply({.answer = Grammar::kbnf("start ::= 'x' b; b ::= start | 'y';")})));
  EXPECT_EQ(parser.next(parser.start(), "xxx"), parser.next(parser.start(), "xxxxxx"));
}

TEST(Masks, ThreadsShareAGrammarWhoseCacheKeepsOverflowing) {
  constexpr std::size_t kBytes = 40'000;
  const Grammar json = Grammar::json_schema(R"({"type": "array", "minItems": 99999})");
  const auto small = with_cache_of(kBytes, json);
  const auto large = with_cache_of(kGrammarCacheBytes, json);
  const std::size_t at_first = small->memory();
  const auto walk = [&](std::uint64_t seed) {
    Random random(seed);
    const auto cursor = small->start();
    const auto reference = large->start();
    for (int step = 0; step < 2000; ++step) {
      ASSERT_EQ(*cursor->allowed(), *reference->allowed());
      const std::string_view bytes = R"([]]{}},:""1a)";
      TokenId token = 0;
      while (!allows(*cursor, token))
        token = static_cast<unsigned char>(bytes[random.next() % bytes.size()]);
      ASSERT_EQ(cursor->accept(token), reference->accept(token));
    }
  };
  {
    const std::jthread first(walk, 1), second(walk, 2), third(walk, 3);
  }
  EXPECT_LE(small->memory(), at_first + kBytes);
  EXPECT_GT(large->memory(), at_first + 10 * kBytes);
}

TEST(Masks, AStateThatOutgrowsTheCacheIsAnError) {
  const auto cursor = with_cache_of(40'000, Grammar::json_schema("{}"))->start();
  const auto descend = [&] {
    for (int depth = 0; depth < 10'000; ++depth) cursor->accept('[');
  };
  EXPECT_TRUE(test::fails_with(descend, ErrorCode::InvalidArgument, {"10000 bytes"}));
}

TEST(GrammarCache, KeepsGrammarsAndMasksUnlessToldNotTo) {
  Grammar grammar = Grammar::regex("a+");
  const auto kept = over_bytes({.answer = grammar});
  EXPECT_EQ(over_bytes({.answer = grammar}), kept);
  EXPECT_EQ(kept->start()->allowed(), kept->start()->allowed());
  EXPECT_NE(over_pieces({"", "a"}, grammar), kept);

  grammar.cache = false;
  const auto fresh = over_bytes({.answer = grammar});
  EXPECT_NE(over_bytes({.answer = grammar}), fresh);
  const auto mask = fresh->start()->allowed();
  EXPECT_NE(fresh->start()->allowed(), mask);
  EXPECT_EQ(*kept->start()->allowed(), *mask);
}

TEST(GrammarCache, DropsTheLeastRecentlyUsed) {
  const auto tokenizer = byte_tokenizer();
  GrammarCache cache(1 << 16);
  const auto get = [&](int number) {
    return cache.get(tokenizer, {.answer = Grammar::regex(std::to_string(number))});
  };
  const auto used = get(0);
  const auto unused = get(1);
  for (int number = 2; number < 200; ++number) {
    EXPECT_TRUE(get(number)->start()->allowed());
    EXPECT_EQ(get(0), used);
  }
  EXPECT_NE(get(1), unused);
}

}  // namespace
}  // namespace godwit::grammar
