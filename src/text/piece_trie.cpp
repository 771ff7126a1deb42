#include "text/piece_trie.hpp"

#include <algorithm>
#include <bit>
#include <compare>
#include <span>

namespace godwit {
namespace {

/// An endless row of bits, clear until set.
class BitRow {
 public:
  void set(std::size_t bit) {
    if (bit / 64 >= words_.size()) words_.resize(bit / 64 + 1);
    words_[bit / 64] |= std::uint64_t{1} << bit % 64;
  }

  /// The 64 bits from `bit` on.
  [[nodiscard]] std::uint64_t from(std::size_t bit) const {
    const std::size_t shift = bit % 64;
    return word(bit / 64) >> shift | (shift == 0 ? 0 : word(bit / 64 + 1) << (64 - shift));
  }

 private:
  [[nodiscard]] std::uint64_t word(std::size_t index) const {
    return index < words_.size() ? words_[index] : 0;
  }

  std::vector<std::uint64_t> words_;
};

/// Hands out bases whose children fall on free nodes.
class BaseAllocator {
 public:
  BaseAllocator() { bases_.set(0); }

  std::uint32_t allocate(std::span<const unsigned char> labels) {
    // Gaps further back are given up. That bounds the search, and keeps children near their parent.
    constexpr std::size_t kWindow = 512;
    for (std::size_t first = highest_ - std::min(highest_, kWindow);; first += 64) {
      std::uint64_t fitting = ~bases_.from(first);
      for (std::size_t i = 0; i < labels.size() && fitting != 0; ++i) {
        fitting &= ~nodes_.from(first + labels[i]);
      }
      if (fitting == 0) continue;

      const std::size_t base = first + std::countr_zero(fitting);
      bases_.set(base);
      for (const unsigned char label : labels) nodes_.set(base + label);
      highest_ = std::max(highest_, base);
      return static_cast<std::uint32_t>(base);
    }
  }

 private:
  BitRow bases_;
  BitRow nodes_;
  std::size_t highest_ = 0;
};

struct Entry {
  std::string_view piece;
  TokenId token;

  auto operator<=>(const Entry&) const = default;
};

std::vector<Entry> sorted_entries(const Vocabulary& vocabulary) {
  std::vector<Entry> entries;
  for (TokenId token = 0; token < vocabulary.size(); ++token) {
    if (!vocabulary.piece(token).empty()) entries.push_back({vocabulary.piece(token), token});
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

/// A node without children yet, and the entries whose first `depth` bytes lead to it.
struct Branch {
  std::uint32_t node;
  std::size_t depth;
  std::span<const Entry> entries;
};

}  // namespace

PieceTrie::PieceTrie(const Vocabulary& vocabulary) : nodes_(256) {
  const std::vector<Entry> sorted = sorted_entries(vocabulary);
  BaseAllocator allocator;
  std::vector<Branch> open = {{0, 0, sorted}};
  std::vector<unsigned char> labels;
  while (!open.empty()) {
    const std::uint32_t node = open.back().node;
    const std::size_t depth = open.back().depth;
    std::span<const Entry> rest = open.back().entries;
    open.pop_back();

    for (; !rest.empty() && rest.front().piece.size() == depth; rest = rest.subspan(1)) {
      nodes_[node].token = rest.front().token;
    }
    labels.clear();
    while (!rest.empty()) {
      const char label = rest.front().piece[depth];
      const auto end = std::ranges::partition_point(
          rest, [&](const Entry& entry) { return entry.piece[depth] == label; });
      labels.push_back(label);
      open.push_back({0, depth + 1, {rest.begin(), end}});
      rest = {end, rest.end()};
    }
    if (labels.empty()) continue;

    const std::uint32_t base = allocator.allocate(labels);
    nodes_[node].base = base;
    nodes_.resize(std::max<std::size_t>(nodes_.size(), base + 256));
    const std::span<Branch> children = std::span(open).last(labels.size());
    for (std::size_t i = 0; i < labels.size(); ++i) {
      children[i].node = base + labels[i];
      nodes_[children[i].node].label = labels[i];
    }
  }
  nodes_.shrink_to_fit();
}

}  // namespace godwit
