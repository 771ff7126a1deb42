#pragma once

#include "engine/sequence.hpp"
#include "engine/sizing.hpp"
#include "engine/speculation/proposer.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

/// A small model that guesses for a large one with the same vocabulary. It has its own slots and
/// its own prefix cache, and reads a sequence's tokens only once its guesses are wanted.
///
/// A sequence's guesses are a chain of decode steps, each fed on the device by the last one's
/// sample. The state is copied after each, so that it can return to the last accepted guess.
class Draft {
 public:
  /// The costs and the count of the tokens that it has read must outlive it.
  Draft(const LoadedModel& model, const DraftSizing& sizing, StepCosts& costs,
        std::int64_t& read_tokens);

  /// It must not outlive the draft or the sequence.
  std::unique_ptr<Proposer> proposer_for(const Sequence& sequence);
  /// After a failed step, once all its proposers are gone.
  void reset();

 private:
  class Follower;

  /// Makes the guesses of all the followers that have announced a proposal.
  void run();
  void guess(std::span<Follower* const> followers);

  Runtime runtime_;
  PrefixCache cache_;
  StepCosts& costs_;
  std::int64_t& read_tokens_;
  std::vector<int> free_;
  std::vector<Follower*> announced_;
  Readout readout_;
};

}  // namespace godwit
