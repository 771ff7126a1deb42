#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/vocabulary.hpp"

namespace godwit {

/// Finds the longest piece of a vocabulary that a text starts with.
///
/// It is a double-array trie: the child of a node along byte `b` is the node at `base + b`, if that
/// one is labelled `b`. No two nodes share a base, so the label proves the parent, and a step costs
/// one load of 8 bytes however many children there are.
class PieceTrie {
 public:
  struct Match {
    TokenId token = 0;
    std::size_t length = 0;  ///< 0 if no piece matches.
  };

  /// Of several tokens with one piece, the highest id is found.
  explicit PieceTrie(const Vocabulary& vocabulary);

  [[nodiscard]] Match longest_prefix(std::string_view text) const {
    Match match;
    std::uint32_t base = nodes_[0].base;
    for (std::size_t length = 0; length < text.size();) {
      const auto byte = static_cast<unsigned char>(text[length++]);
      const Node node = nodes_[base + byte];
      if (node.label != byte) break;
      if (node.token != kNoToken) match = {static_cast<TokenId>(node.token), length};
      base = node.base;
    }
    return match;
  }

 private:
  static constexpr std::uint32_t kNoLabel = 256;
  static constexpr std::uint32_t kNoToken = Vocabulary::kMaxSize;

  struct Node {
    std::uint32_t base = 0;  ///< No node has children at 0, so that is the base of every leaf.
    std::uint32_t label : 9 = kNoLabel;
    std::uint32_t token : 23 = kNoToken;
  };

  std::vector<Node> nodes_;  ///< The root is first, and 256 nodes follow every base.
};

}  // namespace godwit
