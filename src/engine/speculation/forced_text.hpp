#pragma once

#include "engine/sequence.hpp"
#include "engine/speculation/proposer.hpp"

namespace godwit {

/// Guesses the usual tokens for the text that a grammar forces. They are verified like any others,
/// since the model may spell that text with other tokens.
class ForcedTextProposer final : public Proposer {
 public:
  explicit ForcedTextProposer(const Sequence& sequence) : sequence_(sequence) {}

  Offer offer(std::span<const TokenId> tokens, int most) override;
  Tokens propose(int count) override { return {guesses_.begin(), guesses_.begin() + count}; }

 private:
  AcceptanceRate& rate(std::size_t guess) { return guess + 1 < guesses_.size() ? inner_ : last_; }

  const Sequence& sequence_;
  std::size_t position_ = 0;  ///< Of the first guess.
  Tokens guesses_;
  AcceptanceRate inner_{0.85F};
  AcceptanceRate last_{0.5F};  ///< The last token may merge with the free text after it.
};

}  // namespace godwit
