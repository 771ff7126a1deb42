#pragma once

#include "engine/seating.hpp"

namespace godwit {

/// One step of a scheduler, in three stages. The forward pass starts first, so that the step before
/// can be recorded while it runs, and what to draw is decided only then.
class Pass {
 public:
  /// Chooses what each track reads, and starts the forward pass if any does.
  Pass(Runtime& runtime, const Tracks& tracks, const StepBudget& budget, bool look_ahead);

  /// Gives the guides of its tracks until the deadline. One that misses it draws in a later step.
  void await_guides(GuideWorkers& workers, Clock::time_point deadline) const;
  /// Starts the draws and the read-back, using `readout` as scratch. Returns false if there was
  /// nothing at all to do.
  bool finish(const Tracks& tracks, Readout& readout);
  /// Takes a snapshot of each track that has arrived at a cut.
  void remember(Seating& seating) const;
  /// Waits for the output, and hands it to the tracks. Returns the number of tokens drawn.
  int record();

  [[nodiscard]] std::int64_t prompt_tokens() const { return prompt_tokens_; }

 private:
  /// What one track does in this step.
  struct Part {
    std::shared_ptr<Track> track;
    int tokens = 0;
    int first_output = 0;
    int outputs = 0;
    bool reads = true;  ///< Otherwise it draws from logits that it kept.

    std::size_t first_probed = 0;
    int probes = 0;
    int pooled_rows = 0;
    AwaitedLogits kept;
    bool draws = false;
  };

  void plan(const Tracks& tracks, const StepBudget& budget, bool look_ahead);
  void add_run(const std::shared_ptr<Track>& track, int tokens, bool every_row);
  static void ask(Part& part, Readout& readout);

  Runtime& runtime_;
  std::vector<Run> runs_;
  std::vector<Part> parts_;
  int outputs_ = 0;
  std::int64_t prompt_tokens_ = 0;
  JobPool::Lease job_;
};

}  // namespace godwit
