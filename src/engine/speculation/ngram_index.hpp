#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/integer.hpp"
#include "godwit/request.hpp"

namespace godwit {

/// Finds the places in a text that follow the same tokens as a context ends with. It is a pair of
/// hash chains, for short and for longer n-grams, and does not hold the text.
class NgramIndex {
 public:
  /// Covers the places from `first` on. `expected` is about how many there will be.
  NgramIndex(std::size_t first, std::size_t expected);

  /// Adds the places of the tokens that the text has gained.
  void extend(std::span<const TokenId> text);

  /// Calls `visit(place)` for a bounded number of likely places, the latest first. The caller
  /// checks each, since hashes collide.
  void find(std::span<const TokenId> context, const auto& visit) const {
    for (const Chains& chains : chains_) {
      if (context.size() < chains.order) continue;
      std::uint32_t link = chains.heads[chains.bucket(context)];
      for (int left = kMostVisits; link != 0 && left > 0; --left) {
        visit(first_ + link - 1);
        link = chains.earlier[link - 1];
      }
    }
  }

 private:
  static constexpr int kMostVisits = 16;

  /// A link is a place, counted from `first_`, plus one. 0 ends a chain.
  struct Chains {
    std::size_t order;
    std::vector<std::uint32_t> heads, earlier;

    [[nodiscard]] std::size_t bucket(std::span<const TokenId> context) const;
  };

  std::size_t first_;
  std::array<Chains, 2> chains_;
};

/// A text that does not change, with its index.
struct IndexedText {
  explicit IndexedText(Tokens text);

  Tokens tokens;
  NgramIndex index;
};

}  // namespace godwit
