#pragma once

#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "godwit/events.hpp"
#include "godwit/sampling.hpp"

// What generate and chat share.

namespace godwit::cli {

/// A command's defaults are what it puts here before add_sampling_flags().
struct SamplingFlags {
  int max_tokens = 256;
  std::vector<std::string> stop;
  /// Apart from `sampling`, because it gives way to the stages that exclude it.
  float top_p = 0.5F;
  Sampling sampling;
  std::optional<float> presence, frequency;
  std::optional<float> mirostat_tau;
  float mirostat_rate = Mirostat().rate;

  /// `penalty` stands for each of the two that is not given.
  [[nodiscard]] Sampling chosen(float penalty = 0) const;
};

void add_sampling_flags(Command command, SamplingFlags& flags);

/// As in "Prefill: 13 tokens at 900.0 tokens/s. Decode: 39 tokens at 80.0 tokens/s. Seed: 7."
std::string describe(const Outcome& outcome);

}  // namespace godwit::cli
