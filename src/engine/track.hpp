#pragma once

#include <set>

#include "engine/guide.hpp"
#include "engine/state_cache.hpp"
#include "engine/task.hpp"
#include "engine/token_sampler.hpp"
#include "runtime/plan.hpp"

namespace godwit {

/// Where a track stands on the device.
struct Seat {
  int slot = -1;        ///< -1 while it is out of the batch.
  bool placed = false;  ///< Otherwise the slot holds nothing of use.
  /// The tokens that the slot has read, in all steps submitted so far. From the start of a pass
  /// that looks ahead until the pass before it is recorded, that is one more than the track has.
  std::size_t position = 0;
  /// The output row at `position`, if it is being kept: logits, or for an embedding, the residual.
  AwaitedLogits logits;
  std::set<std::size_t> cuts;  ///< Positions at which a step must end, for a snapshot or a fork.
  std::size_t common = 0;      ///< The tokens that its prompt shares with an earlier one.
  std::size_t offered = 0;     ///< The last position that the shared cache has been offered.
  /// If set, it reads nothing, and takes a copy of this track's slot when that is at `position`.
  std::shared_ptr<const class Track> leader;
};

/// One answer: its tokens, and what is made of them. It touches no device.
class Track {
 public:
  Track(std::shared_ptr<Task> task, const LanguageModel& language, GuideWorkers& workers);

  [[nodiscard]] Task& task() const { return *task_; }
  [[nodiscard]] const Order& order() const { return task_->order; }
  [[nodiscard]] const Tokenizer& tokenizer() const { return *language_.tokenizer; }
  [[nodiscard]] int answer() const { return answer_; }
  /// The prompt, and the candidate or the tokens drawn so far.
  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int drawn() const { return drawn_; }
  [[nodiscard]] bool over() const { return phase_ == Phase::Over || task_->closed(); }
  [[nodiscard]] bool paused() const {
    return phase_ == Phase::Drawing && drawn_ > 0 && task_->channel->full();
  }
  [[nodiscard]] const Guide* pending_guide() const { return guided_ ? nullptr : guide_.get(); }

  // What it needs.

  /// How many of its tokens it may take as read by another.
  [[nodiscard]] std::size_t skippable() const;
  /// Whether it needs the logits that follow its last token.
  [[nodiscard]] bool needs_logits() const;
  /// With `look_ahead`, that may be the token that is being drawn.
  [[nodiscard]] Demand demand(bool look_ahead) const;
  [[nodiscard]] bool can_draw() const;
  /// Whether it has read all, and waits only for end().
  [[nodiscard]] bool can_end() const;

  // What it asks of a step, in the order in which the step's output is to be given back.

  /// For the rows of the tokens just before its position.
  void add_probes(Readout& readout, int first_output, int rows);
  /// Adds a probe too if drawn tokens are scored.
  void add_draw(Readout& readout, int output);

  void take_score(ScoredToken token);
  /// A row of the residual stream, for an embedding.
  void take_row(std::span<const float> row);
  void take_token(ScoredToken token, float share);
  /// Acts on what has come from other tracks and from its guide.
  void settle();
  /// `state` is what its slot holds, if that is to be kept.
  void end(State state = {});

  Seat seat;
  int unrecorded = 0;  ///< The steps that it is in, whose output has not been taken.

 private:
  enum class Phase {
    Drawing,
    Reading,  ///< Nothing more is drawn. It ends when it has read its tokens.
    Over,
  };

  void send_scores();
  void finish_text(FinishReason reason);
  void keep_text_only();
  [[nodiscard]] std::vector<float> embedding() const;

  std::shared_ptr<Task> task_;
  const LanguageModel& language_;
  GuideWorkers& workers_;
  int answer_;
  Tokens tokens_;
  Phase phase_ = Phase::Drawing;
  FinishReason reason_ = FinishReason::Stop;

  std::size_t next_scored_ = 0, scored_end_ = 0;  ///< The tokens yet to be probed.
  std::vector<ScoredToken> scores_;
  bool owes_scores_ = false;
  std::vector<double> row_sum_;

  TokenSampler sampler_;
  ReplyStream reply_;
  int drawn_ = 0;
  bool drawing_ = false;  ///< A draw has been submitted, and its token has not come.
  std::shared_ptr<Guide> guide_;
  bool guided_ = true;  ///< The guide's verdict on the last token has been acted on.
};

}  // namespace godwit
