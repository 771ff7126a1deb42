#include "fuzz/targets.hpp"
#include "support/sources.hpp"
#include "text/tokenizer.hpp"

namespace godwit::fuzz {
namespace {

void encode_if_spelt(const Tokenizer& tokenizer, std::string_view text) {
  try {
    for (const TokenId token : tokenizer.encode(text))
      expect_that(token >= 0 && token < tokenizer.size(), "a token is outside its vocabulary");
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
  }
}

}  // namespace

void fuzz_vocabulary(std::string_view input) {
  const std::shared_ptr<const Tokenizer> tokenizer = load_tokenizer(*test::source_of(input));
  std::string pieces;
  for (TokenId token = -1; token < 64; ++token) pieces += tokenizer->piece(token);
  encode_if_spelt(*tokenizer, pieces);
  encode_if_spelt(*tokenizer, "ab  abab<|endoftext|>e\u0301 a");
  encode_if_spelt(*tokenizer, input);
}

Inputs vocabulary_seeds() {
  Inputs seeds = seed_lines("vocabulary");
  seeds.emplace_back(
      "# A comment\n1 'a' 1\n2 \"'\" 1\r\n3 b'\\xff\\n' 2\n\n"
      "5 '\\u00e9 \\U0001f986\\\\' 8\n6 'ab' 2\n");
  std::string wide = "\xFF\xFE";
  for (const char c : seeds.back()) wide += {c, '\0'};
  seeds.push_back(wide);
  return seeds;
}

}  // namespace godwit::fuzz
