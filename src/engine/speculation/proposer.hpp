#pragma once

#include <span>
#include <vector>

#include "base/integer.hpp"
#include "godwit/request.hpp"

namespace godwit {

/// What a proposer could guess of a sequence's next tokens.
struct Offer {
  /// For each guess, the probability that it is accepted if all before it are.
  std::vector<float> chances;
  bool runs_draft = false;  ///< Whether each guess costs a step of the draft model.
};

/// Guesses one sequence's next tokens, for speculative decoding. A wrong guess costs only time.
class Proposer {
 public:
  virtual ~Proposer() = default;

  /// Offers up to `most` guesses to follow the sequence's tokens, and learns from those that are
  /// new. It must be quick, and may not use a device.
  virtual Offer offer(std::span<const TokenId> tokens, int most) = 0;
  /// Announces a call of propose(), so that the proposers of one step can work as a batch.
  virtual void prepare(int /*count*/) {}
  /// Up to `count` guesses of the last offer, whose tokens have not changed.
  virtual Tokens propose(int count) = 0;
  /// The sequence has left the batch. Nothing is called after this.
  virtual void leave() {}
};

/// A running estimate of how often guesses are right. Without evidence it is its prior.
class AcceptanceRate {
 public:
  explicit AcceptanceRate(float prior) : prior_(prior) {}

  [[nodiscard]] float value() const {
    return (hits_ + kPriorWeight * prior_) / (trials_ + kPriorWeight);
  }
  void add(bool hit) {
    fade(kMemory);
    hits_ += hit ? 1 : 0;
    trials_ += 1;
  }
  /// Scales the weight of the evidence so far.
  void fade(float factor) {
    hits_ *= factor;
    trials_ *= factor;
  }

 private:
  static constexpr float kPriorWeight = 3;
  static constexpr float kMemory = 0.99F;

  float prior_;
  float hits_ = 0, trials_ = 0;
};

}  // namespace godwit
