#include <functional>

#include "base/random.hpp"
#include "fuzz/targets.hpp"
#include "grammar/compiled_grammar.hpp"
#include "grammar/json_schema.hpp"
#include "grammar/kbnf.hpp"
#include "grammar/regex.hpp"

namespace godwit::fuzz {
namespace {

/// A full budget lasts many seconds under the sanitizers, and a fuzzer soon learns to spend it.
constexpr std::int64_t kCompileSteps = 300'000;
constexpr int kFollowedTokens = 10;

/// Every byte, and pieces that span the parts of a sentence or end inside a character.
const std::shared_ptr<const grammar::TokenIndex>& token_index() {
  static const auto index = [] {
    std::vector<std::string> pieces{""};
    for (int byte = 0; byte < 256; ++byte) pieces.emplace_back(1, static_cast<char>(byte));
    pieces.insert(pieces.end(), {"ab", "aaaa", "abc d", "12", "0.5", "{\"", "\":", "\"}", "\",\"",
                                 "[[", "true", "null", "\\n", "\\u00", "é", "🦆", "a\xf0\x9f"});
    return std::make_shared<const grammar::TokenIndex>(piece_tokenizer("sample", pieces));
  }();
  return index;
}

/// Writes an answer, and holds each mask to what a parser of its own says of every token.
void follow(const grammar::Network& network) {
  const Tokenizer& tokenizer = token_index()->tokenizer();
  grammar::Parser judge(std::make_shared<const grammar::Network>(network));
  grammar::StateId state = judge.start();
  // The cache is so small that some grammars outgrow it, and move their states to a new one.
  const auto cursor =
      std::make_shared<grammar::CompiledGrammar>(
          network, token_index(), grammar::CompiledGrammar::Options{.cache_bytes = 32 << 10})
          ->start();
  Random random(network.nodes.size());
  for (int step = 0; step < kFollowedTokens; ++step) {
    const std::shared_ptr<const TokenMask> mask = cursor->allowed();
    std::vector<TokenId> allowed;
    for (TokenId token = 1; token < tokenizer.size(); ++token) {
      const bool readable = judge.next(state, tokenizer.piece(token)) != grammar::Parser::kDead;
      expect_that(readable == ((mask->at(token / 32) >> token % 32 & 1) != 0),
                  "a mask disagrees with the parser");
      if (readable) allowed.push_back(token);
    }
    expect_that(judge.complete(state) == ((mask->at(0) & 1) != 0),
                "a mask disagrees with the parser on the end of the text");
    if (allowed.empty()) return;
    const TokenId token = allowed[random.next() % allowed.size()];
    state = judge.next(state, tokenizer.piece(token));
    if (cursor->accept(token)) return;
  }
}

void compile_and_follow(const std::function<grammar::Expr(grammar::Rules&)>& parse) {
  grammar::Rules rules;
  rules.budget().spend(grammar::kMostCompileSteps - kCompileSteps);
  const grammar::Expr sentence = parse(rules);
  follow(grammar::compile_network(std::move(rules), sentence));
}

}  // namespace

void fuzz_kbnf(std::string_view input) {
  compile_and_follow([&](grammar::Rules& rules) {
    return grammar::call_nonempty(grammar::parse_kbnf(input, "start", rules));
  });
}

void fuzz_regex(std::string_view input) {
  compile_and_follow([&](grammar::Rules& rules) {
    grammar::Scanner source(input, "regex");
    // The first is a whole answer's regex, and the second a schema's pattern.
    const bool search = input.size() % 2 == 1;
    return rules.share(rules.write(grammar::parse_regex(source, {.search = search}, rules.budget()),
                                   search ? grammar::Writing::JsonString : grammar::Writing::Utf8));
  });
}

void fuzz_schema(std::string_view input) {
  compile_and_follow([&](grammar::Rules& rules) {
    grammar::SchemaMemo memo;
    return grammar::call_nonempty(
        grammar::compile_schema(input, input.size() % 2 == 0, rules, memo));
  });
}

}  // namespace godwit::fuzz
