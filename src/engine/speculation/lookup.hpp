#pragma once

#include <array>
#include <optional>

#include "engine/speculation/ngram_index.hpp"
#include "engine/speculation/proposer.hpp"

namespace godwit {

/// The place in a source that an answer seems to be copying. After a difference, it finds its place
/// again.
class CopyCursor {
 public:
  /// Matches longer than this are not told apart.
  static constexpr int kLongestMatch = 32;

  /// A cursor that expects the answer to begin as the source does.
  static CopyCursor at_start();

  /// The index in the source of the token that should come next. Only valid if length() > 0.
  [[nodiscard]] std::size_t place() const { return place_; }
  /// How many tokens before that are the same as the answer's last.
  [[nodiscard]] int length() const { return length_; }

  /// Follows the last token of `context`, which is new. The index covers `source`.
  void advance(std::span<const TokenId> source, const NgramIndex& index,
               std::span<const TokenId> context);

 private:
  std::size_t place_ = 0;
  int length_ = 0;
  /// Where the last long match ended. An edit usually resumes soon after that.
  std::optional<std::size_t> anchor_;
};

/// Prompt look-up decoding: guesses that the answer goes on as an earlier passage with the same
/// last tokens did. It scores its guesses against every token, so it needs no step to learn their
/// worth.
class LookupProposer final : public Proposer {
 public:
  /// `tokens` are a prompt of `prompt_size` and the answer so far. It looks in those, or if
  /// `prediction` is not null, only in that, which must outlive it.
  LookupProposer(std::span<const TokenId> tokens, std::size_t prompt_size,
                 const IndexedText* prediction);

  Offer offer(std::span<const TokenId> tokens, int most) override;
  Tokens propose(int count) override;

 private:
  AcceptanceRate& rate(int length);
  void follow();

  std::span<const TokenId> tokens_;
  const IndexedText* prediction_;
  std::size_t context_start_;  ///< A prediction is compared with the answer alone.
  std::size_t followed_;
  std::optional<NgramIndex> own_index_;
  CopyCursor cursor_;
  /// By the match's length: 1, 2 or 3, 4 to 7, and so on.
  std::array<AcceptanceRate, 6> rates_;
};

/// How many of a prediction's tokens the answer has, as a CopyCursor aligns the two. Each counts
/// once.
std::size_t count_predicted(const IndexedText& prediction, std::span<const TokenId> answer);

}  // namespace godwit
