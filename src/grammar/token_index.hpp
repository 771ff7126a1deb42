#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "godwit/constraint.hpp"
#include "grammar/parser.hpp"
#include "text/tokenizer.hpp"

namespace godwit::grammar {

inline void allow(TokenId token, TokenMask& mask) { mask[token / 32] |= 1U << (token % 32); }

/// A trie of the tokens' bytes. A parser reads each common prefix once, and skips all tokens under
/// a prefix that it refuses.
class TokenTrie {
 public:
  TokenTrie() = default;
  TokenTrie(const Tokenizer& tokenizer, std::span<const TokenId> tokens);

  /// Adds to `mask` the tokens whose bytes may follow `state`.
  void allow_readable(Parser& parser, StateId state, TokenMask& mask) const;
  [[nodiscard]] std::size_t longest() const { return longest_; }

 private:
  static constexpr TokenId kNoToken = -1;

  /// Stored in depth-first order.
  struct Node {
    std::uint32_t depth = 0;  ///< The number of bytes before its own.
    std::uint32_t end = 0;    ///< The first node that is not below it.
    TokenId token = kNoToken;
    std::uint8_t byte = 0;
  };

  std::vector<Node> nodes_;
  std::size_t longest_ = 0;
};

/// A vocabulary, arranged for masks.
///
/// Nearly all tokens are plain: a few whole characters, none of which JSON escapes. Inside a string
/// they are all allowed, or all up to some length, so a precomputed mask replaces their part of the
/// trie.
class TokenIndex {
 public:
  static constexpr int kLongestPlain = 16;  ///< In characters.

  explicit TokenIndex(std::shared_ptr<const Tokenizer> tokenizer);

  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }
  [[nodiscard]] const TokenTrie& plain() const { return plain_; }
  /// The other tokens that have bytes, except the end-of-text token.
  [[nodiscard]] const TokenTrie& others() const { return others_; }
  /// The most bytes in a token.
  [[nodiscard]] std::uint32_t longest() const {
    return static_cast<std::uint32_t>(std::max(plain_.longest(), others_.longest()));
  }
  /// The plain tokens of at most this many characters.
  [[nodiscard]] const TokenMask& plain_up_to(int length) const { return plain_masks_[length]; }

 private:
  std::shared_ptr<const Tokenizer> tokenizer_;
  TokenTrie plain_;
  TokenTrie others_;
  std::vector<TokenMask> plain_masks_;
};

/// The bytes of plain characters, as an automaton that is back at state 0 after each.
struct PlainEdge {
  std::uint8_t first = 0;
  std::uint8_t last = 0;
  std::uint8_t target = 0;
};
std::span<const PlainEdge> plain_edges(int state);

}  // namespace godwit::grammar
