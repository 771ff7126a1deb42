#include "engine/speculation/forced_text.hpp"

namespace godwit {

Offer ForcedTextProposer::offer(std::span<const TokenId> tokens, int most) {
  for (std::size_t i = 0; i < guesses_.size() && position_ + i < tokens.size(); ++i) {
    const bool hit = guesses_[i] == tokens[position_ + i];
    rate(i).add(hit);
    if (!hit) break;
  }
  position_ = tokens.size();
  guesses_.clear();
  if (sequence_.forced_text().empty()) return {};
  try {
    guesses_ = sequence_.tokenizer().encode_continuation(sequence_.forced_text());
  } catch (const Error&) {
    return {};  // The text may end inside a character, or have a byte with no token of its own.
  }
  Offer offer{std::vector<float>(std::min<std::size_t>(most, guesses_.size()))};
  for (std::size_t i = 0; i < offer.chances.size(); ++i) offer.chances[i] = rate(i).value();
  return offer;
}

}  // namespace godwit
