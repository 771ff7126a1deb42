#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace godwit {

/// An Aho-Corasick automaton, which finds any of a set of strings in a stream of bytes in constant
/// amortised time per byte. It is immutable, so streams may share it.
class StopSet {
 public:
  /// Where a stream stands. It starts at 0.
  using Position = std::int32_t;

  /// Empty strings are ignored.
  explicit StopSet(std::vector<std::string> strings);

  [[nodiscard]] Position next(Position from, char byte) const;
  /// The longest string that the stream ends with, or null.
  [[nodiscard]] const std::string* match(Position at) const;
  /// How many of the stream's last bytes could still be the start of a string.
  [[nodiscard]] std::size_t undecided(Position at) const { return nodes_[at].depth; }

 private:
  /// A prefix of one of the strings.
  struct Node {
    std::size_t depth = 0;
    Position fallback = 0;  ///< Its longest proper suffix that is a node too.
    int match = -1;
  };

  std::vector<std::string> strings_;
  std::vector<Node> nodes_{1};
  std::unordered_map<std::int64_t, Position> edges_;
};

}  // namespace godwit
