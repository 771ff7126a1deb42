#include "engine/speculation/step_costs.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "graph/step.hpp"

namespace godwit {
namespace {

constexpr std::size_t kLeastSamples = 3;
/// A size that seemed dear while the machine was busy gets another try after so many steps.
constexpr std::int64_t kStepsToForget = 2048;
constexpr double kUsualRound = 0.03;  ///< As a share of a decode step.

/// A device pads the two kinds of rows apart, and picks its kernels by their sum.
int size_of_step(int single_rows, int other_rows) {
  return padded_rows(padded_rows(single_rows) + padded_rows(other_rows));
}

}  // namespace

std::optional<double> StepCosts::seconds(const Samples& samples) const {
  if (samples.count < kLeastSamples || steps_ - samples.step > kStepsToForget) return std::nullopt;
  return samples.estimate;
}

std::optional<double> StepCosts::seconds(const std::map<int, Samples>& sizes, int rows) const {
  const auto found = sizes.find(rows);
  return found == sizes.end() ? std::nullopt : seconds(found->second);
}

std::optional<double> StepCosts::decode(int sequences) const {
  return prior_.fixed_seconds ? prior_.fixed_seconds : seconds(decode_, padded_rows(sequences));
}

double StepCosts::verify(int sequences, int single_rows, int other_rows) const {
  const int rows = size_of_step(single_rows, other_rows);
  const double least = *decode(sequences);
  if (const std::optional<double> timed = seconds(verify_, rows)) return std::max(*timed, least);

  const auto grown = [&](int from, double seconds) {
    return seconds * std::pow(prior_.per_doubling, std::log2(static_cast<double>(rows) / from));
  };
  double expected = grown(padded_rows(sequences), least) + prior_.surcharge * least;
  for (const auto& [size, samples] : verify_) {
    const std::optional<double> timed = seconds(samples);
    if (!timed) continue;
    if (size > rows) return std::max(std::min(expected, *timed), least);
    expected = grown(size, *timed);
  }
  return std::max(expected, least);
}

double StepCosts::round(int sequences) const {
  return seconds(round_).value_or(*decode(sequences) * kUsualRound);
}

double StepCosts::draft(int sequences) const {
  return seconds(draft_).value_or(*decode(sequences) * prior_.draft);
}

void StepCosts::add_decode(int sequences, double seconds) {
  ++steps_;
  add(decode_[padded_rows(sequences)], seconds);
}

void StepCosts::add_verify(int single_rows, int other_rows, double seconds) {
  ++steps_;
  add(verify_[size_of_step(single_rows, other_rows)], seconds);
}

void StepCosts::add(Samples& samples, double seconds) {
  if (prior_.fixed_seconds) return;
  if (steps_ - samples.step > kStepsToForget) samples.count = 0;
  samples.latest[samples.count++ % samples.latest.size()] = seconds;
  samples.step = steps_;
  // Interruptions only ever add time, so the estimate is below the median.
  std::array sorted = samples.latest;
  const std::span known = std::span(sorted).first(std::min(samples.count, sorted.size()));
  const auto third = known.begin() + (std::ssize(known) - 1) / 3;
  std::ranges::nth_element(known, third);
  samples.estimate = *third;
}

}  // namespace godwit
