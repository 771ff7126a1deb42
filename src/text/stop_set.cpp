#include "text/stop_set.hpp"

namespace godwit {
namespace {

std::int64_t edge(StopSet::Position from, char byte) {
  return std::int64_t{from} << 8 | static_cast<unsigned char>(byte);
}

}  // namespace

StopSet::StopSet(std::vector<std::string> strings) : strings_(std::move(strings)) {
  struct Growing {
    int string = 0;
    Position at = 0;
  };
  std::vector<Growing> growing;
  for (int i = 0; i < std::ssize(strings_); ++i) {
    if (!strings_[i].empty()) growing.push_back({i});
  }

  // All strings grow by a byte in each round, so a node's fallback is complete before it is needed.
  for (std::size_t depth = 1; !growing.empty(); ++depth) {
    for (auto& [string, at] : growing) {
      const char byte = strings_[string][depth - 1];
      const Position fallback = at == 0 ? 0 : next(nodes_[at].fallback, byte);
      const auto [entry, added] =
          edges_.try_emplace(edge(at, byte), static_cast<Position>(nodes_.size()));
      if (added) nodes_.push_back({depth, fallback, nodes_[fallback].match});
      at = entry->second;
      if (strings_[string].size() == depth) nodes_[at].match = string;
    }
    std::erase_if(growing, [&](Growing one) { return strings_[one.string].size() == depth; });
  }
}

StopSet::Position StopSet::next(Position from, char byte) const {
  for (;; from = nodes_[from].fallback) {
    if (const auto found = edges_.find(edge(from, byte)); found != edges_.end())
      return found->second;
    if (from == 0) return 0;
  }
}

const std::string* StopSet::match(Position at) const {
  return nodes_[at].match < 0 ? nullptr : &strings_[nodes_[at].match];
}

}  // namespace godwit
