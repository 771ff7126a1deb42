#pragma once

#include "engine/prefix_reuse.hpp"

namespace godwit {

/// One step of the scheduler: forward pass, sampling, and recording. The forward pass starts first,
/// so that the previous step can be recorded while it runs. Only then is sampling set up, since
/// penalties and grammar masks depend on the previous token.
class BatchStep {
 public:
  /// Plans the step, and starts the forward pass if any sequence has tokens for it.
  BatchStep(Runtime& runtime, const Sequences& sequences, const StepBudget& budget,
            bool look_ahead);

  /// Waits for the grammar masks until the deadline. A sequence whose mask is late samples in a
  /// later step.
  void await_matchers(MatcherWorkers& workers, Clock::time_point deadline) const;
  /// Starts the sampling and the read-back, using `readout` as scratch. Returns false if there was
  /// nothing at all to do.
  bool finish(const Sequences& sequences, Readout& readout);
  /// Puts each sequence that has reached one of its cuts into the prefix cache.
  void take_snapshots(PrefixReuse& reuse) const;
  /// Waits for the output, and hands it to the sequences. Returns how many tokens were generated.
  int record();

  [[nodiscard]] std::int64_t prompt_tokens() const { return prompt_tokens_; }

 private:
  /// What one sequence does in this step.
  struct Entry {
    std::shared_ptr<Sequence> sequence;
    int tokens = 0;
    int first_output = 0;
    int outputs = 0;
    bool forward = true;  ///< False if it only samples, from logits that it kept.

    std::size_t first_scored = 0;
    int queries = 0;
    int pooled_rows = 0;
    PendingLogits kept;
    bool samples = false;
  };

  void plan(const Sequences& sequences, const StepBudget& budget, bool look_ahead);
  void add_run(const std::shared_ptr<Sequence>& sequence, int tokens, bool all_logits);
  static void ask(Entry& entry, Readout& readout);

  Runtime& runtime_;
  std::vector<Run> runs_;
  std::vector<Entry> entries_;
  int outputs_ = 0;
  std::int64_t prompt_tokens_ = 0;
  StepJobPool::Lease job_;
};

}  // namespace godwit
