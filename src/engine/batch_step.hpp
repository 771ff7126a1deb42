#pragma once

#include "engine/entry_steps.hpp"
#include "engine/speculation/verifier.hpp"

namespace godwit {

/// What a step did, for the estimates of later steps' costs.
struct StepReport {
  Clock::time_point started = Clock::now();
  int single_rows = 0, other_rows = 0;  ///< In runs of one token, and in longer runs.
  bool verifies = false;
  bool prepared_job = false;
  int refused_rows =
      0;  ///< If the device had no room for the step with its guesses, its size then.
  std::optional<StepBudget> cramped;  ///< The smaller budget that the device had room for.
  int rounds = 0;                     ///< How often it sampled again, row by row.
  Clock::duration round_time{};
};

/// One step of the scheduler: forward pass, sampling, and recording. The forward pass starts first,
/// so that the previous step can be recorded while it runs. Only then is sampling set up, since
/// penalties and grammar masks depend on the previous token.
class BatchStep {
 public:
  /// Plans the step, and starts the forward pass if any sequence has tokens for it. A step
  /// with verifiers must be recorded before anything else is done with the slots.
  BatchStep(Runtime& runtime, const Sequences& sequences, StepBudget budget, bool look_ahead,
            std::vector<Verifier> verifiers);

  /// Waits for the grammar masks until the deadline. A sequence whose mask is late samples in a
  /// later step.
  void await_matchers(MatcherWorkers& workers, Clock::time_point deadline) const;
  /// Starts the sampling and the read-back, using `readout` as scratch.
  void finish(const Sequences& sequences, Readout& readout);
  /// Puts each sequence that has reached one of its cuts into the prefix cache.
  void take_snapshots(PrefixReuse& reuse) const;
  /// Comes after every copy of a slot.
  void start_entries(const Sequences& sequences) { entry_steps_.start(runtime_, sequences); }
  /// Whether nothing at all has been started.
  [[nodiscard]] bool empty() const { return !job_ && entry_steps_.empty(); }
  /// Waits for the output, and hands it to the sequences. Returns how many tokens were generated.
  int record(Readout& readout, MatcherWorkers& workers);

  [[nodiscard]] const StepReport& report() const { return report_; }
  [[nodiscard]] std::int64_t prompt_tokens() const { return prompt_tokens_; }

 private:
  class OutputReader;

  /// What one sequence does in this step.
  struct Entry {
    std::shared_ptr<Sequence> sequence;
    int tokens = 0;
    int first_row = 0;
    int first_output = 0;
    int outputs = 0;
    bool forward = true;  ///< False if it only samples, from logits that it kept.

    std::size_t first_scored = 0;
    int queries = 0;
    int pools = 0;
    PendingLogits kept;
    bool samples = false;
  };

  void plan(const Sequences& sequences, const StepBudget& budget, bool look_ahead);
  /// Plans a smaller step than one that found no room.
  void make_room(StepBudget& budget);
  void add_run(const std::shared_ptr<Sequence>& sequence, int tokens, bool all_logits);
  static void ask(Entry& entry, Readout& readout);
  /// Returns whether any verifier has a row to sample.
  bool ask_verifiers(Readout& readout);
  void take_verified(OutputReader& output);
  /// Samples the rows that had to wait for those before them.
  void verify_row_by_row(Readout& readout, MatcherWorkers& workers);

  Runtime& runtime_;
  std::vector<Run> runs_;
  std::vector<Entry> entries_;
  /// Their sequences have no entries, and their rows and results come after the others'.
  std::vector<Verifier> verifiers_;
  StepReport report_;
  Pass pass_;
  int rows_ = 0;
  int outputs_ = 0;
  std::int64_t prompt_tokens_ = 0;
  StepJobPool::Lease job_;
  EntrySteps entry_steps_;
};

}  // namespace godwit
