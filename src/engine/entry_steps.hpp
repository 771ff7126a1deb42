#pragma once

#include "engine/prefix_reuse.hpp"

namespace godwit {

/// The short steps that follow a forward pass in an embedder: one for each head, and one for the
/// reranker, over the sequences that have read their prompts.
class EntrySteps {
 public:
  /// Starts them. Nothing may read those sequences' slots afterwards.
  void start(Runtime& runtime, const Sequences& sequences);
  [[nodiscard]] bool empty() const { return steps_.empty(); }
  /// Waits for the results, and hands them to the sequences.
  void record();

 private:
  struct EntryStep {
    Sequences sequences;
    StepJobPool::Lease job;
  };

  std::vector<EntryStep> steps_;
};

}  // namespace godwit
