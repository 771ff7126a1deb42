// Times the grammar engine on the World vocabulary, for bench/grammar.py.
//
// Each line of standard input is a schema, a tab, and a text that meets it. Each gets four lines of
// microseconds: for compiling, and for each token's mask with the cache off, in a first answer, and
// in a later one. A mask's time includes accepting the token before it.

#include <chrono>
#include <iostream>

#include "grammar/grammar_cache.hpp"

namespace godwit::grammar {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

void follow(const Constraint& grammar, const std::vector<TokenId>& tokens) {
  const auto cursor = grammar.start();
  std::vector<double> times(tokens.size());
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Clock::time_point start = Clock::now();
    if (i > 0) cursor->accept(tokens[i - 1]);
    const auto mask = cursor->allowed();
    times[i] = microseconds_since(start);
    if (((*mask)[tokens[i] / 32] >> (tokens[i] % 32) & 1) == 0) {
      fail(ErrorCode::InvalidArgument, "Token {} of a text does not meet its schema.", i);
    }
  }
  for (const double time : times) fmt::print("{:.3f} ", time);
  fmt::print("\n");
}

void run() {
  const auto tokenizer = world_tokenizer();
  const auto index = std::make_shared<TokenIndex>(tokenizer);
  for (std::string schema, text;
       std::getline(std::cin, schema, '\t') && std::getline(std::cin, text);) {
    const auto compile = [&](bool cache) {
      return std::make_shared<CompiledGrammar>(
          compile_reply({.answer = Grammar::json_schema(schema)}), index,
          CompiledGrammar::Options{.cache_masks = cache});
    };
    const Clock::time_point start = Clock::now();
    const auto cached = compile(true);
    fmt::print("{:.3f}\n", microseconds_since(start));
    const std::vector<TokenId> tokens = tokenizer->encode(text);
    for (const auto& grammar : {compile(false), cached, cached}) follow(*grammar, tokens);
  }
}

}  // namespace
}  // namespace godwit::grammar

int main() try {
  godwit::grammar::run();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
