#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

namespace godwit {

/// What steps are expected to cost until they have been timed.
struct CostPrior {
  double per_doubling = 1;  ///< How much longer a step takes with twice the rows.
  double draft = 0;         ///< A guess of the draft model, as a share of a decode step.
  double surcharge = 0;     ///< What a step pays for being no plain decode step, as the same share.
  /// If set, a decode step takes so many seconds, and no step is timed. Speculation is then
  /// repeatable.
  std::optional<double> fixed_seconds;
};

/// The measured seconds of steps, by their sizes.
class StepCosts {
 public:
  explicit StepCosts(const CostPrior& prior) : prior_(prior) {}

  /// A step in which each sequence advances by one token. Unset until it has been timed.
  [[nodiscard]] std::optional<double> decode(int sequences) const;

  // These need decode(sequences), from which they estimate what has not been timed.

  /// A step that verifies guesses, with so many runs of one token and so many rows in longer runs.
  [[nodiscard]] double verify(int sequences, int single_rows, int other_rows) const;
  /// Sampling one more row of a step, after the host has seen the last.
  [[nodiscard]] double round(int sequences) const;
  /// One guess of the draft model.
  [[nodiscard]] double draft(int sequences) const;

  void add_decode(int sequences, double seconds);
  void add_verify(int single_rows, int other_rows, double seconds);
  void add_round(double seconds) { add(round_, seconds); }
  void add_draft(double seconds) { add(draft_, seconds); }

 private:
  struct Samples {
    std::array<double, 8> latest{};
    std::size_t count = 0;
    double estimate = 0;
    std::int64_t step = 0;  ///< When the last was added.
  };

  [[nodiscard]] std::optional<double> seconds(const Samples& samples) const;
  [[nodiscard]] std::optional<double> seconds(const std::map<int, Samples>& sizes, int rows) const;
  void add(Samples& samples, double seconds);

  CostPrior prior_;
  std::map<int, Samples> decode_, verify_;  ///< By padded rows.
  Samples round_, draft_;
  std::int64_t steps_ = 0;
};

}  // namespace godwit
