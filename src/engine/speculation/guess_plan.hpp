#pragma once

#include <span>

#include "engine/speculation/proposer.hpp"
#include "engine/speculation/step_costs.hpp"

namespace godwit {

/// A sequence that decodes in the next step.
struct Decoder {
  int pending = 1;  ///< Its tokens that its slot has yet to read. A rejection leaves several.
  std::vector<Offer> offers;
  bool row_by_row = false;  ///< Whether each row's sampling must wait for the last row's result.
};

struct GuessPlan {
  int offer = 0;
  int guesses = 0;
  /// Whether the backup of its state reads the pending tokens too. That takes as many rows again,
  /// but a rejection then leaves only the accepted guesses pending.
  bool advances_backup = false;
};

struct GuessLimits {
  int rows = 0;     ///< Of the whole step.
  int backups = 0;  ///< Each sequence that guesses needs one.
};

/// How many guesses each sequence verifies in the next step, for the most tokens a second that can
/// be expected. Empty if a plain step is about as good.
std::vector<GuessPlan> plan_guesses(std::span<const Decoder> decoders, const StepCosts& costs,
                                    const GuessLimits& limits);

}  // namespace godwit
