#pragma once

#include <algorithm>

#include "graph/quantise.hpp"

namespace godwit {

/// An encoding's levels, in units of a group's step.
class LevelGrid {
 public:
  explicit LevelGrid(Encoding encoding);

  [[nodiscard]] int nearest_code(float value) const {
    const float place = std::min(std::max(0.0F, 2 * value + kReach), 2 * kReach - 1);
    return codes_[static_cast<int>(place)];
  }
  [[nodiscard]] float level(int code) const { return levels_[code]; }

  /// The step and offset that leave the least sum of squared errors, each times its cost.
  [[nodiscard]] GroupLevels search(std::span<const float> values, const float* costs) const;

 private:
  /// The boundaries between levels are multiples of 0.5, so a table in steps of 0.5 is exact.
  static constexpr float kReach = 288;

  const QuantLayout& layout_;
  std::array<float, 256> levels_{};
  std::array<std::uint8_t, static_cast<std::size_t>(2 * kReach)> codes_{};
};

}  // namespace godwit
