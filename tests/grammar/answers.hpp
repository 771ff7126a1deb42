#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "grammar/grammar_cache.hpp"
#include "support/errors.hpp"

namespace godwit::grammar {

using Texts = std::vector<std::string>;

inline bool allows(Constraint::Cursor& cursor, TokenId token) {
  return ((*cursor.allowed())[token / 32] >> (token % 32) & 1) != 0;
}

inline std::shared_ptr<const Constraint> over_bytes(const ReplyGrammar& reply) {
  static const auto tokenizer = byte_tokenizer();
  return GrammarCache::shared().get(tokenizer, reply);
}

/// Feeds a text byte by byte. It is "complete" if the answer ends there, and "may end" if the model
/// has the choice; or else "unfinished", "refused at N" or "ended at N".
inline std::string outcome(const ReplyGrammar& reply, std::string_view text) {
  const auto cursor = over_bytes(reply)->start();
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (!allows(*cursor, byte)) return "refused at " + std::to_string(at);
    if (cursor->accept(byte)) {
      return at + 1 == text.size() ? "complete" : "ended at " + std::to_string(at + 1);
    }
  }
  return allows(*cursor, 0) ? "may end" : "unfinished";
}

inline std::string outcome(const Grammar& grammar, std::string_view text) {
  return outcome(ReplyGrammar{.answer = grammar}, text);
}

inline void expect_language(const Grammar& grammar, const Texts& answers, const Texts& others) {
  const auto is_answer = [&](const std::string& text) {
    const std::string result = outcome(grammar, text);
    return result == "complete" || result == "may end";
  };
  for (const std::string& text : answers)
    EXPECT_TRUE(is_answer(text)) << grammar.text << " " << text;
  for (const std::string& text : others)
    EXPECT_FALSE(is_answer(text)) << grammar.text << " " << text;
}

inline void expect_fault(const Grammar& grammar, std::initializer_list<std::string_view> parts,
                         ErrorCode code = ErrorCode::InvalidArgument) {
  EXPECT_TRUE(test::fails_with([&] { return over_bytes({.answer = grammar}); }, code, parts))
      << grammar.text.substr(0, 200);
}

inline std::string times(int count, std::string_view text) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

}  // namespace godwit::grammar
