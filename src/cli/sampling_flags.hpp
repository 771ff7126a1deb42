#pragma once

#include <set>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "godwit/events.hpp"
#include "godwit/sampling.hpp"

// The sampling flags of generate, chat and serve.

namespace godwit::cli {

/// A command sets its defaults here before it calls add_sampling_flags().
struct SamplingFlags {
  int max_tokens = 256;
  std::vector<std::string> stop;
  Sampling sampling{.top_p = 0.5F};
  std::set<std::string_view> given;  ///< The names of the options whose flags were given.

  /// `penalty` is the default for both the presence and the frequency penalty.
  [[nodiscard]] Sampling chosen(float penalty = 0) const;
  /// Whether any option but the seed was given.
  [[nodiscard]] bool sets_sampler() const;
};

/// Those of `sampling` alone.
void add_sampler_flags(Command command, SamplingFlags& flags);
/// Those, and the flags that end an answer.
void add_sampling_flags(Command command, SamplingFlags& flags);

/// As in "Prefill: 13 tokens at 900.0 tokens/s. Decode: 39 tokens at 80.0 tokens/s. Seed: 7."
std::string describe(const Outcome& outcome);

}  // namespace godwit::cli
