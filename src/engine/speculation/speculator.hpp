#pragma once

#include "engine/batch_step.hpp"
#include "engine/speculation/draft.hpp"
#include "engine/speculation/guess_plan.hpp"

namespace godwit {

/// Speculative decoding for a scheduler: keeps each running sequence's proposers, times the steps,
/// and decides which guesses the next step verifies.
class Speculator {
 public:
  Speculator(const LanguageModel& language, const Sizing& sizing, MatcherWorkers& workers);

  /// Whether guesses look worth waiting for the tokens of the step in flight.
  bool wants_tokens(const Sequences& running, std::span<const int> free_slots);
  /// The guesses for the next step. No step may be in flight.
  std::vector<Verifier> propose(const Sequences& running, std::span<const int> free_slots);
  /// The least that a step should wait for a grammar mask.
  [[nodiscard]] Clock::duration least_patience(const Sequences& running) const;
  /// Takes the time of a step that has been recorded.
  void learn(const StepReport& step, Clock::duration time);
  /// Drops the proposers of the sequences that have left the batch.
  void retire();
  /// After a failed step.
  void reset();

  [[nodiscard]] const SpeculationStats& stats() const { return stats_; }

 private:
  struct Source {
    std::unique_ptr<Proposer> proposer;
    ProposerStats* stats;
  };
  struct Member {
    std::shared_ptr<Sequence> sequence;
    std::vector<Source> sources;
  };
  struct Plan {
    std::vector<Member*> members;  ///< Those that decode in the next step.
    std::vector<GuessPlan> guesses;
  };

  Member& member_of(const std::shared_ptr<Sequence>& sequence);
  void add_sources(Member& member);
  /// With `needs_masks`, a sequence whose grammar mask is not ready does not guess.
  Plan plan(const Sequences& running, int free_slots, bool needs_masks);
  /// Returns whether any mask was pending.
  bool await_masks(const Plan& plan, Clock::duration wait);
  /// Whether the steps must not depend on any timing.
  [[nodiscard]] bool must_repeat(const Sequences& running) const;
  /// How long to wait for grammar masks, given as a share of a decode step.
  [[nodiscard]] Clock::duration patience(const Sequences& running, const Plan& plan,
                                         double share) const;

  const Sizing& sizing_;
  MatcherWorkers& workers_;
  int most_rows_;
  StepCosts costs_;
  const StepCosts untimed_costs_;
  SpeculationStats stats_;
  std::optional<Draft> draft_;
  std::list<Member> members_;
};

}  // namespace godwit
