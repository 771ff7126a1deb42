#include "engine/sampling_options.hpp"

#include <cmath>
#include <concepts>
#include <map>

#include "base/error.hpp"

namespace godwit {
namespace {

void check_number(std::string_view name, double value, const SamplingOption::Range& range) {
  // The fields are floats, and a bound such as 0.01 is above the float nearest to it.
  if (value >= static_cast<float>(range.least) && value <= range.most) return;
  if (range.most < std::numeric_limits<int>::max()) {
    fail(ErrorCode::InvalidArgument, "{} must be from {} to {}, but is {:g}", name, range.least,
         range.most, value);
  }
  fail(ErrorCode::InvalidArgument, "{} must be a finite number of {} or more, but is {:g}", name,
       range.least, value);
}

void check_id(std::string_view name, std::int32_t token, int vocabulary) {
  if (token >= 0 && token < vocabulary) return;
  fail(ErrorCode::InvalidArgument, "{} names token {}, but the model has the ids 0 to {}", name,
       token, vocabulary - 1);
}

void check_bias(const LogitBias& bias, int vocabulary) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  int banned = 0;
  for (const auto& [token, amount] : bias) {
    check_id("bias", token, vocabulary);
    if (std::isnan(amount) || amount == kInfinity) {
      fail(ErrorCode::InvalidArgument,
           "bias must be finite, or -infinity to ban a token, but is {} for token {}", amount,
           token);
    }
    banned += static_cast<int>(amount == -kInfinity);
  }
  if (banned == vocabulary)
    fail(ErrorCode::InvalidArgument, "bias bans every token. Leave at least one.");
}

/// Each option that is a number or a flag by its value, and the others by whether they are set.
std::map<std::string_view, double> summary_of(const Sampling& sampling) {
  std::map<std::string_view, double> summary;
  for_each_sampling_option(sampling, [&](const SamplingOption& option, const auto& field) {
    if constexpr (requires { static_cast<double>(field); }) {
      summary[option.name] = static_cast<double>(field);
    } else {
      summary[option.name] = static_cast<double>(field != std::decay_t<decltype(field)>());
    }
  });
  return summary;
}

}  // namespace

void check_sampling(const Sampling& sampling, int vocabulary) {
  using Option = const SamplingOption&;
  for (const std::int32_t token : sampling.penalties.history)
    check_id("the penalty history", token, vocabulary);
  for_each_sampling_option(
      sampling, Overloads{[](Option option, std::convertible_to<double> auto value) {
                            check_number(option.name, static_cast<double>(value), option.range);
                          },
                          [](Option option, std::optional<float> value) {
                            if (value) check_number(option.name, *value, option.range);
                          },
                          [&](Option, const LogitBias& bias) { check_bias(bias, vocabulary); },
                          [](Option option, std::optional<Mirostat> mirostat) {
                            if (!mirostat) return;
                            check_number("mirostat's tau", mirostat->tau, option.range);
                            check_number("mirostat's rate", mirostat->rate, option.range);
                          },
                          [](Option, Seed) {}});

  static const std::map<std::string_view, double> defaults = summary_of({});
  const std::map<std::string_view, double> given = summary_of(sampling);
  const auto is_used = [&](std::string_view name) { return given.at(name) != defaults.at(name); };
  for_each_sampling_option(sampling, [&](Option option, const auto&) {
    for (const std::string_view other : option.excludes) {
      if (!other.empty() && is_used(option.name) && is_used(other)) {
        fail(ErrorCode::InvalidArgument, "{} excludes {}. Set only one of them.", option.name,
             other);
      }
    }
  });
}

}  // namespace godwit
