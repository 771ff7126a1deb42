#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string_view>

#include "godwit/sampling.hpp"

namespace godwit {

/// One row of the table in for_each_sampling_option().
struct SamplingOption {
  struct Range {
    double least = 0;
    double most = std::numeric_limits<float>::max();
  };

  /// The request field and the Python keyword. The flag is the same with dashes.
  const char* name;
  const char* description;
  Range range;                      ///< Of a number, or of each number in a map.
  std::optional<Range> http_range;  ///< Set where OpenAI's API, or its clients, have another.
  std::array<std::string_view, 4> excludes;  ///< Earlier options that cannot be used with this one.
};

/// Calls `visit(option, field)` for each sampling option, in the order in which they apply. The
/// flags, the request fields, the Python keywords, the OpenAPI document and the range checks all
/// follow from this table. `sampling` is a Sampling, const or not.
void for_each_sampling_option(auto& sampling, const auto& visit) {
  using Range = SamplingOption::Range;
  constexpr Range kShare{0, 1};
  // Far more than it takes to decide any sample, and too little for a sum to overflow.
  constexpr Range kLogitShift{-1e6, 1e6};
  const auto add = [&](auto& field, const SamplingOption& option) { visit(option, field); };

  add(sampling.penalties.repetition,
      {"repetition_penalty",
       "Scales down the logit of a token of the prompt or the answer",
       {0.01, 100}});
  add(sampling.penalties.repetition_window,
      {"repetition_window",
       "The last tokens that the repetition penalty covers; 0 is all",
       {0, std::numeric_limits<int>::max()}});
  add(sampling.penalties.presence,
      {"presence_penalty", "Subtracted from the logit of a token that has appeared", kLogitShift,
       Range{-2, 2}});
  add(sampling.penalties.frequency,
      {"frequency_penalty", "Subtracted for each time that it has appeared", kLogitShift,
       Range{-2, 2}});
  add(sampling.penalties.decay,
      {"penalty_decay", "Multiplies the penalties after each token, as in ai00", kShare});
  add(sampling.bias,
      {"logit_bias", "Added to the logit of a token id", kLogitShift, Range{-100, 100}});
  add(sampling.temperature,
      {"temperature", "Divides the logits; 0 always takes the likeliest token", {}, Range{0, 2}});
  // To vLLM's users, -1 keeps all.
  add(sampling.top_k, {"top_k",
                       "Keeps this many of the likeliest tokens; 0 keeps all",
                       {0, std::numeric_limits<int>::max()},
                       Range{-1, std::numeric_limits<int>::max()}});
  add(sampling.top_p, {"top_p", "Keeps the fewest tokens that hold this probability", kShare});
  add(sampling.typical_p, {"typical_p",
                           "As top-p, from the tokens whose surprise is nearest the entropy",
                           kShare,
                           std::nullopt,
                           {"top_p"}});
  add(sampling.min_p,
      {"min_p", "Keeps the tokens that are at least this share as likely as the best", kShare});
  add(sampling.mirostat, {"mirostat",
                          "Steers the surprise of the tokens to so many bits",
                          {},
                          std::nullopt,
                          {"top_k", "top_p", "typical_p", "min_p"}});
  add(sampling.temperature_last,
      {"temperature_last", "Chooses the candidates before the temperature applies, as ai00 does"});
  add(sampling.seed,
      {"seed", "Equal seeds give equal answers. By default or with -1, a random one"});
}

// The types of the fields that are not plain numbers or flags.
using LogitBias = decltype(Sampling::bias);
using Seed = decltype(Sampling::seed);

/// Combines lambdas into one visitor, with one for each type of field.
template <class... Lambdas>
struct Overloads : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloads(Lambdas...) -> Overloads<Lambdas...>;

/// Throws InvalidArgument, naming the option, for a value out of range or two that exclude each
/// other.
void check_sampling(const Sampling& sampling, int vocabulary);

}  // namespace godwit
