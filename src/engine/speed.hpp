#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/model.hpp"
#include "runtime/plan.hpp"

namespace godwit {

/// A load to measure: `batch` sequences, each advanced by `tokens` tokens and then sampled.
struct Cell {
  int batch = 1;
  int tokens = 1;

  /// From text such as "8x1".
  static std::optional<Cell> parse(std::string_view text);
  [[nodiscard]] std::string name() const;
};

struct CellSpeed {
  std::int64_t tokens = 0;
  double seconds = 0;

  [[nodiscard]] double tokens_per_second() const { return static_cast<double>(tokens) / seconds; }
};

/// Warms up, then repeats the cell for at least `seconds` of wall-clock time, with the runtime,
/// step planner and budget of an Engine.
/// Greedy sampling and its read-back are included. The inputs are not the
/// sampled tokens but a different one in every row, since equal rows would flatter the sparse
/// product.
CellSpeed measure_speed(const LoadedModel& model, const Cell& cell, const StepBudget& budget,
                        double seconds);

}  // namespace godwit
