#pragma once

#include <set>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "godwit/events.hpp"
#include "godwit/sampling.hpp"

// The sampling flags of generate and chat.

namespace godwit::cli {

/// A command sets its defaults here before it calls add_sampling_flags().
struct SamplingFlags {
  int max_tokens = 256;
  std::vector<std::string> stop;
  Sampling sampling{.top_p = 0.5F};
  std::set<std::string_view> given;  ///< The names of the options whose flags were given.

  /// `penalty` is the default for both the presence and the frequency penalty.
  [[nodiscard]] Sampling chosen(float penalty = 0) const;
};

void add_sampling_flags(Command command, SamplingFlags& flags);

/// As in "Prefill: 13 tokens at 900.0 tokens/s. Decode: 39 tokens at 80.0 tokens/s. Seed: 7."
std::string describe(const Outcome& outcome);

}  // namespace godwit::cli
