#pragma once

#include "engine/sequence.hpp"
#include "godwit/engine.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

/// Checks one sequence's guesses in one step.
///
/// The step reads the sequence's pending tokens and then the guesses. Each row from the last
/// pending token on is sampled just as plain decoding would sample it, with the same random number,
/// and a guess is accepted if it is that token. So no guess can change the answer.
///
/// A state cannot be wound back, so it is first copied to a backup slot. A rejection restores the
/// backup, and the accepted tokens are pending in the next step.
class Verifier {
 public:
  struct Settings {
    int backup = 0;                ///< A slot that can join a step, and is free during this one.
    bool advances_backup = false;  ///< As in GuessPlan.
    /// How long the step may wait for grammar masks. The rows after a late one are given up.
    Clock::duration patience{};
  };

  /// The counts go to `stats`.
  Verifier(std::shared_ptr<Sequence> sequence, std::span<const TokenId> guesses,
           const Settings& settings, ProposerStats& stats);

  [[nodiscard]] const std::shared_ptr<Sequence>& sequence() const { return sequence_; }
  [[nodiscard]] int outputs() const { return guesses_ + 1; }
  [[nodiscard]] Clock::duration patience() const { return settings_.patience; }

  /// Takes the backup, and adds runs of two tokens or more. Their outputs start at `first_output`.
  void add_runs(Runtime& runtime, std::vector<Run>& runs, int first_output);
  /// The forward pass has started.
  void start();
  /// Whether a guess has been accepted whose own row has yet to be sampled.
  [[nodiscard]] bool wants_row() const;
  /// Adds the samples of as many rows as it can. take() gets each in turn.
  void add_samples(Readout& readout);
  /// How many that was.
  [[nodiscard]] int samples() const { return samples_; }
  void take(ScoredToken token, float share);
  /// Leaves the slot with a state of the sequence's own tokens. Returns how many were generated.
  int settle(Runtime& runtime);

 private:
  [[nodiscard]] std::span<const TokenId> guesses() const { return std::span(run_).last(guesses_); }
  [[nodiscard]] std::size_t backup_position() const;

  std::shared_ptr<Sequence> sequence_;
  Settings settings_;
  ProposerStats* stats_;
  std::size_t start_;  ///< The slot's position before the step.
  Tokens run_;
  int guesses_;
  int first_output_ = 0;
  int samples_ = 0;
  int generated_ = 0;
  int accepted_ = 0;
};

}  // namespace godwit
