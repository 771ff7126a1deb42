#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/random.hpp"
#include "godwit/sampling.hpp"
#include "graph/sampling.hpp"

namespace godwit {

/// One sequence's logit bias and penalties. Only tokens that have either cost anything, and a
/// decayed penalty is dropped once it is too small to change a logit. Copies share the bias.
class TokenAdjustments {
 public:
  explicit TokenAdjustments(const Sampling& sampling);

  void append_to(std::vector<Adjustment>& adjustments) const;
  void accept(TokenId token);
  /// Whether the bias bans a token.
  [[nodiscard]] bool bans() const;

 private:
  static constexpr int kUnlisted = -1;

  struct Entry {
    TokenId token = 0;
    int biased = kUnlisted;  ///< The token's index in the bias.
    float penalty = 0;
  };

  struct Known {
    int entry = kUnlisted;
    bool appeared = false;
  };

  Entry& entry_of(TokenId token);
  /// Notes an appearance, and returns whether it is the first.
  bool first_appearance(TokenId token);
  void decay();

  float presence_;
  float frequency_;
  std::optional<float> decay_;
  std::shared_ptr<const std::vector<Adjustment>> bias_;  ///< In order of token.
  std::vector<Entry> entries_;                           ///< The tokens that have a penalty.
  std::unordered_map<TokenId, Known> known_;
};

/// One sequence's random numbers, penalties and mirostat state.
class TokenSampler {
 public:
  /// Answer 0 of a seed has the stream Random(seed); other answers have unrelated ones.
  TokenSampler(const Sampling& sampling, std::uint64_t seed, int answer);
  /// For another answer with the settings of `unused`, which has sampled nothing. The two share
  /// their bias.
  TokenSampler(TokenSampler unused, std::uint64_t seed, int answer);

  /// Appends the request for the next sample, with its logit adjustments.
  void add_sample(Readout& readout, int output, int slot);
  /// Takes the sampled token. Always called between two calls of add_sample().
  void accept(TokenId token, float share);
  [[nodiscard]] bool bans_tokens() const { return adjustments_.bans(); }

 private:
  Sampler sampler_;
  std::optional<Mirostat> mirostat_;
  TokenAdjustments adjustments_;
  Random random_;
};

}  // namespace godwit
