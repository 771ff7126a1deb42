#pragma once

#include <set>

#include "engine/grammar_matcher.hpp"
#include "engine/prefix_cache.hpp"
#include "engine/sequence_group.hpp"
#include "engine/token_sampler.hpp"
#include "runtime/plan.hpp"

namespace godwit {

/// The state slot of a sequence on the device, and how far it has come.
struct SlotState {
  int index = -1;       ///< -1 while it is out of the batch.
  int parked = -1;      ///< The parking slot that holds its state meanwhile, if one does.
  bool loaded = false;  ///< Whether the slot holds a state of this sequence.
  /// How many tokens the slot has processed, counting the steps in flight. While the scheduler
  /// looks ahead, that can be one more than the sequence has.
  std::size_t position = 0;
  /// The logits at `position`, if they are being kept.
  PendingLogits logits;
  std::set<std::size_t> cuts;  ///< Positions at which a step must end, for a snapshot or a fork.
  std::size_t common = 0;      ///< The length of its common prefix with an earlier prompt.
  std::size_t offered = 0;     ///< The last position that was offered to the shared cache.
  /// If set, the sequence skips its own prefill, and copies the leader's slot when that reaches
  /// `position`.
  std::shared_ptr<const class Sequence> leader;
  /// It sits out the next step, so that it can then give up its slot with no step in flight.
  bool leaving = false;
};

/// One answer to a request: its tokens, its sampler and its text. It touches no device.
class Sequence {
 public:
  Sequence(std::shared_ptr<SequenceGroup> group, const LanguageModel& language,
           MatcherWorkers& workers);

  [[nodiscard]] SequenceGroup& group() const { return *group_; }
  [[nodiscard]] const PreparedRequest& request() const { return group_->request; }
  [[nodiscard]] const Tokenizer& tokenizer() const { return *language_.tokenizer; }
  [[nodiscard]] int answer() const { return answer_; }
  /// The prompt, followed by the candidate or by the tokens generated so far.
  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int generated() const { return generated_; }
  [[nodiscard]] bool finished() const { return phase_ == Phase::Finished || group_->closed(); }
  [[nodiscard]] bool generating() const { return phase_ == Phase::Generating && !finished(); }
  [[nodiscard]] bool paused() const {
    return phase_ == Phase::Generating && generated_ > 0 && group_->channel->full();
  }
  [[nodiscard]] const GrammarMatcher* pending_matcher() const {
    return matched_ ? nullptr : matcher_.get();
  }

  /// Whether it has had to give up a state, and so reads some of its tokens a second time.
  [[nodiscard]] bool lost_state() const { return lost_state_; }

  // What the planner and the prefix cache ask.

  /// How many of its leading tokens may come from the prefix cache. Scored tokens may not.
  [[nodiscard]] std::size_t reusable_tokens() const;
  /// Whether it needs the logits that follow its last token.
  [[nodiscard]] bool needs_logits() const;
  /// With `look_ahead`, this includes the token that is still being sampled.
  [[nodiscard]] Demand demand(bool look_ahead) const;
  [[nodiscard]] bool can_sample() const;
  /// Whether all its tokens are processed, so that only end() is left.
  [[nodiscard]] bool can_end() const;

  // What speculative decoding asks.

  /// Whether it has some of its prompt, or of a candidate, to read.
  [[nodiscard]] bool prefills() const { return generated_ == 0 && demand(false).tokens > 0; }
  /// The most guesses that could follow its tokens.
  [[nodiscard]] int room_for_guesses() const;
  /// Leaves no room for guesses for a while, after a grammar mask that came too late for them.
  void rest_from_guessing();
  [[nodiscard]] bool rests() const { return generated_ < rests_until_; }
  /// Whether a sample's settings depend on more of the last sample than its token.
  [[nodiscard]] bool samples_row_by_row() const { return matcher_ || sampler_.uses_shares(); }
  /// What its constraint is known to demand next, if `wants_forced_text` is set.
  [[nodiscard]] std::string_view forced_text() const { return forced_text_; }

  // These add its requests to a step's readout. The results must come back in the same order.

  /// Scores the tokens that the last `rows` output rows predict.
  void add_log_prob_queries(Readout& readout, int first_output, int rows);
  /// Also adds a log-probability query, if the request wants those.
  void add_sample(Readout& readout, int output);
  /// Also samples a further row for each guess, as if the guesses so far had been taken.
  void add_samples(Readout& readout, int output, std::span<const TokenId> guesses);
  /// Has a draft model sample as this sequence will, `later` tokens after its next.
  void add_draft_sample(Readout& readout, int output, int draft_slot, int later) const;

  /// Adds the pools among the `rows` tokens before its slot's position. Returns how many.
  int add_pools(Readout& readout, int first_row, int rows) const;

  void take_score(ScoredToken token);
  void take_sum(std::span<const double> sum);
  void take_token(ScoredToken token, float share);
  /// Whether its embedding's entry point should run now.
  [[nodiscard]] bool wants_entry() const;
  /// The mean of its pooled rows. After this, it waits for take_entry().
  std::vector<float> start_entry();
  void take_entry(std::span<const double> result);
  /// Picks up the prompt scores of its group, and the result of its grammar matcher.
  void poll();
  /// `state` is what its slot holds, if that is to be kept.
  void end(State state = {});
  /// Forgets its slot and the state there. It starts again from the prefix cache or its first
  /// token.
  void drop_state();

  SlotState slot;
  int steps_in_flight = 0;  ///< Steps that include it, and whose output has not been recorded.
  bool wants_forced_text = false;

 private:
  enum class Phase {
    Generating,
    Finishing,  ///< It samples no more, and ends once its tokens are processed.
    Finished,
  };

  void add_sample(Readout& readout, int output, TokenSampler& sampler) const;
  void add_mask(Readout& readout) const;
  void advance_matcher(TokenId token);
  void send_scores();
  void finish_text(FinishReason reason);
  void keep_text_only();
  [[nodiscard]] std::vector<float> pooled_mean() const;

  std::shared_ptr<SequenceGroup> group_;
  const LanguageModel& language_;
  MatcherWorkers& workers_;
  int answer_;
  Tokens tokens_;
  Phase phase_ = Phase::Generating;
  FinishReason reason_ = FinishReason::Stop;

  std::size_t next_scored_ = 0, scored_end_ = 0;  ///< The range of tokens yet to be scored.
  std::vector<ScoredToken> scores_;
  bool owes_scores_ = false;
  std::vector<double> row_sum_;
  bool entered_ = false;
  std::vector<float> entry_result_;
  bool lost_state_ = false;

  TokenSampler sampler_;
  ReplyStream reply_;
  int generated_ = 0;
  bool sampling_ = false;  ///< A sample has been submitted, and its token has not arrived.
  std::shared_ptr<GrammarMatcher> matcher_;
  bool matched_ = true;  ///< The grammar matcher's result for the last token has been handled.
  std::string forced_text_;
  int rests_until_ = 0;
};

}  // namespace godwit
