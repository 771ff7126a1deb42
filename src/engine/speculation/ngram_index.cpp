#include "engine/speculation/ngram_index.hpp"

#include <algorithm>
#include <bit>

namespace godwit {

NgramIndex::NgramIndex(std::size_t first, std::size_t expected)
    : first_(first), chains_{Chains{6}, Chains{2}} {
  for (Chains& chains : chains_)
    chains.heads.resize(std::bit_ceil(std::clamp<std::size_t>(expected, 1 << 8, 1 << 20)));
}

std::size_t NgramIndex::Chains::bucket(std::span<const TokenId> context) const {
  std::uint64_t hash = 0;
  for (const TokenId token : context.last(order))
    hash = (hash + static_cast<std::uint32_t>(token) + 1) * 0x9E3779B97F4A7C15;
  return (hash >> 40) & (heads.size() - 1);
}

void NgramIndex::extend(std::span<const TokenId> text) {
  for (Chains& chains : chains_) {
    for (std::size_t place = first_ + chains.earlier.size(); place < text.size(); ++place) {
      chains.earlier.push_back(0);
      if (place < chains.order) continue;
      std::uint32_t& head = chains.heads[chains.bucket(text.first(place))];
      chains.earlier.back() = head;
      head = static_cast<std::uint32_t>(chains.earlier.size());
    }
  }
}

IndexedText::IndexedText(Tokens text) : tokens(std::move(text)), index(0, tokens.size()) {
  index.extend(tokens);
}

}  // namespace godwit
