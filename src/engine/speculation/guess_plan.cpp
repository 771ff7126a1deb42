#include "engine/speculation/guess_plan.hpp"

#include <algorithm>

namespace godwit {
namespace {

/// A guess that is less likely to be reached and accepted is not considered.
constexpr double kLeastReach = 0.1;
/// Speculation must promise this much over a plain step, since both are estimates.
constexpr double kLeastGain = 1.05;
/// About how often a token that a rejection leaves pending is read before it is behind the backup.
constexpr double kRereads = 1.5;

/// One sequence's guesses, as they are added to a step.
struct Bet {
  const Decoder* decoder = nullptr;
  GuessPlan plan;
  double reach = 1;     ///< The probability that all of them are accepted.
  double accepted = 0;  ///< How many are expected to be.

  [[nodiscard]] const Offer& offer() const { return decoder->offers[plan.offer]; }
  [[nodiscard]] double next_reach() const {
    if (decoder->offers.empty() || plan.guesses == std::ssize(offer().chances)) return 0;
    return reach * offer().chances[plan.guesses];
  }
  [[nodiscard]] int rows() const {
    return decoder->pending * (plan.advances_backup ? 2 : 1) + plan.guesses;
  }
  /// How many tokens the step is expected to read without their being kept.
  [[nodiscard]] double rolled_back() const {
    return accepted - plan.guesses * reach +
           (plan.advances_backup ? 0 : (1 - reach) * decoder->pending);
  }
};

class GuessPlanner {
 public:
  GuessPlanner(std::span<const Decoder> decoders, const StepCosts& costs, const GuessLimits& limits)
      : costs_(costs),
        limits_(limits),
        sequences_(static_cast<int>(decoders.size())),
        decode_seconds_(*costs.decode(sequences_)) {
    const int rows = std::max(16, 4 * sequences_);
    row_seconds_ = (costs.verify(sequences_, 0, rows) - decode_seconds_) / (rows - sequences_);
    for (const Decoder& decoder : decoders) plain_.push_back({&decoder, {best_offer(decoder)}});
    best_rate_ = rate(plain_) * kLeastGain;
  }

  /// Adds guesses one at a time, the likeliest first, and notes the best step on the way.
  void search(bool advances_backups) {
    std::vector<Bet> bets = plain_;
    for (int backups = limits_.backups;;) {
      const auto worth = [&](const Bet& bet) {
        return bet.plan.guesses > 0 || backups > 0 ? bet.next_reach() : 0;
      };
      Bet& bet = *std::ranges::max_element(bets, {}, worth);
      if (worth(bet) < kLeastReach) return;
      bet.reach = bet.next_reach();
      bet.accepted += bet.reach;
      if (bet.plan.guesses++ == 0) --backups;
      bet.plan.advances_backup = advances_backups && bet.decoder->pending > 1;

      const double now = rate(bets);
      if (now == 0) return;
      if (now <= best_rate_) continue;
      best_rate_ = now;
      best_.resize(bets.size());
      std::ranges::transform(bets, best_.begin(), &Bet::plan);
    }
  }

  [[nodiscard]] const std::vector<GuessPlan>& best() const { return best_; }

 private:
  [[nodiscard]] double seconds_per_guess(const Offer& offer) const {
    return offer.runs_draft ? costs_.draft(sequences_) : 0;
  }

  [[nodiscard]] int best_offer(const Decoder& decoder) const {
    const auto seconds_saved = [&](const Offer& offer) {
      double saved = 0;
      double reach = 1;
      for (const float chance : offer.chances) {
        reach *= chance;
        saved += std::max(
            0.0, (reach * decode_seconds_ - seconds_per_guess(offer)) / sequences_ - row_seconds_);
      }
      return saved;
    };
    return static_cast<int>(std::ranges::max_element(decoder.offers, {}, seconds_saved) -
                            decoder.offers.begin());
  }

  /// Expected tokens a second, or 0 if the step would be too large.
  [[nodiscard]] double rate(std::span<const Bet> bets) const {
    int single_rows = 0, other_rows = 0;
    double tokens = sequences_, proposing = 0, rounds = 0, rolled_back = 0;
    for (const Bet& bet : bets) {
      (bet.rows() == 1 ? single_rows : other_rows) += bet.rows();
      if (bet.plan.guesses == 0) continue;
      tokens += bet.accepted;
      proposing = std::max(proposing, bet.plan.guesses * seconds_per_guess(bet.offer()));
      if (bet.decoder->row_by_row) rounds += bet.accepted;
      rolled_back += bet.rolled_back();
    }
    if (single_rows + other_rows > limits_.rows) return 0;
    const double step =
        other_rows == 0 ? decode_seconds_ : costs_.verify(sequences_, single_rows, other_rows);
    return tokens / (step + proposing + rounds * costs_.round(sequences_) +
                     rolled_back * kRereads * row_seconds_);
  }

  const StepCosts& costs_;
  GuessLimits limits_;
  int sequences_;
  double decode_seconds_;
  double row_seconds_;  ///< What one more row adds to a step.
  std::vector<Bet> plain_;
  double best_rate_;
  std::vector<GuessPlan> best_;
};

bool has_a_chance(const Decoder& decoder) {
  return std::ranges::any_of(decoder.offers, [](const Offer& offer) {
    return !offer.chances.empty() && offer.chances.front() >= kLeastReach;
  });
}

}  // namespace

std::vector<GuessPlan> plan_guesses(std::span<const Decoder> decoders, const StepCosts& costs,
                                    const GuessLimits& limits) {
  if (std::ranges::none_of(decoders, has_a_chance) ||
      !costs.decode(static_cast<int>(decoders.size())))
    return {};
  GuessPlanner planner(decoders, costs, limits);
  planner.search(false);
  if (std::ranges::max_element(decoders, {}, &Decoder::pending)->pending > 1) planner.search(true);
  return planner.best();
}

}  // namespace godwit
