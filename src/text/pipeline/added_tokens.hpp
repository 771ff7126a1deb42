#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "text/piece_trie.hpp"
#include "text/pipeline/steps.hpp"

namespace godwit::pipeline {

struct AddedToken {
  TokenId id = 0;
  std::string content;
  bool normalized = false;   ///< It is looked for after the normalizers, and not before them.
  bool single_word = false;  ///< It does not match next to a letter or digit.
  bool lstrip = false;       ///< It takes the white space before it.
  bool rstrip = false;
};

/// Tokens that are cut out of a text wherever they appear, leftmost and longest first.
class AddedTokens {
 public:
  explicit AddedTokens(const std::vector<AddedToken>& tokens);

  /// Appends those that the word has, and passes on what lies between them.
  void cut_out(Word word, std::vector<TokenId>& tokens, const WordSink& between) const;

 private:
  PieceTrie contents_;
  std::unordered_map<TokenId, AddedToken> by_id_;
};

}  // namespace godwit::pipeline
