#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/piece_trie.hpp"

namespace godwit::pipeline {

/// The rules of byte-pair encoding: which neighbouring tokens join, and in what order.
class Merges {
 public:
  /// Each rule ranks after all earlier ones.
  void add(TokenId left, TokenId right, TokenId joined);

  /// Joins the best-ranked pair, the leftmost of equals, until none is left. A word of n tokens
  /// takes O(n log n) time.
  void apply(std::vector<TokenId>& word) const;

 private:
  struct Rule {
    std::uint32_t rank;
    TokenId joined;
  };

  static std::uint64_t key(TokenId left, TokenId right) {
    return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  }

  std::unordered_map<std::uint64_t, Rule> rules_;
  std::uint32_t count_ = 0;
};

/// Turns words into tokens by byte-pair encoding.
class Bpe {
 public:
  struct Options {
    std::string prefix;  ///< Of each token that does not begin its word.
    std::string suffix;  ///< Of each token that ends its word.
    /// A word that is a token is taken whole, whatever the merges would make of it.
    bool ignore_merges = false;

    // A character that has no token becomes tokens such as <0xE4>, or else the unknown token. With
    // neither, it is left out.
    bool byte_fallback = false;
    std::string unknown;
    bool fuse_unknown = false;  ///< One unknown token stands for a run of such characters.
  };

  /// `spellings` has the tokens as the file writes them.
  Bpe(const Vocabulary& spellings, Options options);

  /// Throws BadFormat unless both tokens, and the one that they make, are in the vocabulary.
  void add_merge(std::string_view left, std::string_view right);

  /// Appends the word's tokens.
  void encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  [[nodiscard]] std::optional<TokenId> find(std::string_view spelling) const;
  /// Returns whether each byte has a token. If not, it appends none.
  bool append_bytes(std::string_view bytes, std::vector<TokenId>& tokens) const;
  [[nodiscard]] TokenId unknown_token() const;

  PieceTrie spellings_;
  Options options_;
  Merges merges_;
};

}  // namespace godwit::pipeline
