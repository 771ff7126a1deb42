#pragma once

#include <set>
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
  Sampling sampling{.top_p = 0.5F};
  std::set<std::string_view> given;  ///< The names of the options whose flags were given.

  /// `penalty` stands for each of the two that is not given.
  [[nodiscard]] Sampling chosen(float penalty = 0) const;
};

void add_sampling_flags(Command command, SamplingFlags& flags);

/// As in "Prefill: 13 tokens at 900.0 tokens/s. Decode: 39 tokens at 80.0 tokens/s. Seed: 7."
std::string describe(const Outcome& outcome);

}  // namespace godwit::cli
