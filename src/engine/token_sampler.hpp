#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "base/random.hpp"
#include "godwit/sampling.hpp"
#include "graph/sampling.hpp"

namespace godwit {

/// One answer's bias and penalties. Only tokens with either cost anything, and decayed penalties
/// are dropped once they are too small to change a logit.
class TokenAdjustments {
 public:
  explicit TokenAdjustments(const Sampling& sampling);

  void append_to(std::vector<Adjustment>& adjustments) const;
  void accept(TokenId token);

 private:
  static constexpr int kUnlisted = -1;

  struct Entry {
    TokenId token = 0;
    float bias = 0;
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
  std::vector<Entry> entries_;
  std::unordered_map<TokenId, Known> known_;
};

/// One answer's random stream, penalties and mirostat state.
class TokenSampler {
 public:
  /// Answer 0 of a seed has the stream Random(seed); other answers have unrelated ones.
  TokenSampler(const Sampling& sampling, std::uint64_t seed, int answer);

  /// Appends the next draw, with its adjustments.
  void add_draw(Readout& readout, int output, int slot);
  /// Takes what that draw gave. Always called between two calls of add_draw().
  void accept(TokenId token, float share);

 private:
  Sampler sampler_;
  std::optional<Mirostat> mirostat_;
  TokenAdjustments adjustments_;
  Random random_;
};

}  // namespace godwit
