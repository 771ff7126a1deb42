#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "grammar/rules.hpp"

namespace godwit::grammar {

using NodeId = std::uint32_t;
using ByteSet = std::bitset<256>;

/// A compiled grammar: for each rule, a graph whose nodes read a byte or call another rule.
struct Network {
  enum class Kind : std::uint8_t {
    Read,    ///< A byte of `sets[operand]`, then `next`.
    Fork,    ///< Either `next` or the node `operand`.
    Call,    ///< The rule `operand`, then `next`.
    Repeat,  ///< The same, from `least` to `most` times. The parser counts them.
    Return,  ///< The end of the rule `operand`.
    Accept,  ///< The end of a sentence.
  };

  struct Node {
    Kind kind = Kind::Accept;
    /// Whether some text leads from here to the rule's end. The parser enters only such nodes, so
    /// the text so far can always be completed.
    bool live = false;
    bool must_read = false;  ///< A call that does not take its rule's empty text.
    NodeId next = 0;
    std::uint32_t operand = 0;
    /// The fewest calls that must read a byte or more: 0 where the rule's text may be empty.
    std::uint32_t least = 0;
    std::uint32_t most = 0;
  };

  std::vector<Node> nodes;
  std::vector<NodeId> entries;  ///< By rule.
  NodeId start = 0;
  std::vector<ByteSet> sets;

  /// Bytes that no set distinguishes share a class.
  std::array<std::uint8_t, 256> class_of{};
  std::vector<std::uint8_t> class_examples;

  /// Whether the rule matches any text, and whether it matches a non-empty one.
  [[nodiscard]] bool has_text(RuleId rule) const { return nodes[entries[rule]].live; }
  [[nodiscard]] bool has_bytes(RuleId rule) const;

  [[nodiscard]] std::size_t memory() const;
};

/// Throws InvalidArgument if the grammar is too large.
Network compile_network(Rules rules, const Expr& sentence);

}  // namespace godwit::grammar
