#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/random.hpp"
#include "godwit/sampling.hpp"
#include "graph/sampling.hpp"

namespace godwit {

/// Bans the tokens that would end an answer until it has `min_tokens`.
struct MinLength {
  int min_tokens = 0;
  std::vector<TokenId> end_tokens;
};

/// One sequence's logit bias and penalties. Only tokens that have either cost anything, and a
/// decayed penalty is dropped once it is too small to change a logit. Copies share the bias.
class TokenAdjustments {
 public:
  TokenAdjustments(const Sampling& sampling, const MinLength& length);

  /// Counts the prompt's tokens toward the repetition penalty.
  void read_prompt(std::span<const TokenId> prompt);
  void append_to(std::vector<Adjustment>& adjustments) const;
  void accept(TokenId token);
  /// Whether it bans a token from the next sample.
  [[nodiscard]] bool bans() const;

 private:
  static constexpr int kUnlisted = -1;

  struct Entry {
    TokenId token = 0;
    int biased = kUnlisted;  ///< The token's index in the bias.
    float penalty = 0;
    int repeats = 0;  ///< Its appearances that count toward the repetition penalty.
  };

  struct Bias {
    std::vector<Adjustment> amounts;  ///< In order of token.
    std::vector<int> end_tokens;      ///< The indices of those that MinLength bans.
  };

  struct Known {
    int entry = kUnlisted;
    bool appeared = false;
  };

  static std::shared_ptr<const Bias> bias_of(const Sampling& sampling, const MinLength& length);
  [[nodiscard]] int index_in_bias(TokenId token) const;
  Entry& entry_of(TokenId token);
  /// Removes an entry that no longer changes its logit. The last entry takes its place.
  void drop_if_spent(int index);
  void count_repeat(TokenId token);
  /// Notes an appearance, and returns whether it is the first.
  bool first_appearance(TokenId token);
  void decay();

  float presence_;
  float frequency_;
  std::optional<float> decay_;
  float repetition_;
  std::size_t window_size_;
  int tokens_owed_;  ///< Until the answer may end.
  std::shared_ptr<const Bias> bias_;
  std::vector<Entry> entries_;  ///< The tokens that have a penalty.
  std::list<TokenId> window_;   ///< The last tokens, if the repetition penalty has a window.
  std::unordered_map<TokenId, Known> known_;
};

/// One sequence's random numbers, penalties and mirostat state.
class TokenSampler {
 public:
  /// Answer 0 of a seed has the stream Random(seed); other answers have unrelated ones.
  TokenSampler(const Sampling& sampling, std::uint64_t seed, int answer,
               const MinLength& length = {});
  /// For another answer with the settings of `unused`, which has sampled nothing. The two share
  /// their bias.
  TokenSampler(TokenSampler unused, std::uint64_t seed, int answer);

  void read_prompt(std::span<const TokenId> prompt) { adjustments_.read_prompt(prompt); }
  /// Appends the request for the next sample, with its logit adjustments.
  void add_sample(Readout& readout, int output, int slot);
  /// Takes the sampled token. Always called between two calls of add_sample().
  void accept(TokenId token, float share);
  /// As add_sample(), but changes nothing, and takes the random number of `later` tokens on.
  void preview_sample(Readout& readout, int output, int slot, int later) const;
  /// Stands in for add_sample(), for a token that a copy has sampled.
  void skip_sample() { random_.uniform(); }
  /// Whether accept() needs the true share.
  [[nodiscard]] bool uses_shares() const { return mirostat_.has_value(); }
  [[nodiscard]] bool bans_tokens() const { return adjustments_.bans(); }

 private:
  Sampler sampler_;
  std::optional<Mirostat> mirostat_;
  TokenAdjustments adjustments_;
  Random random_;
};

}  // namespace godwit
