#include "calibration/scale_search.hpp"

#include <cmath>

namespace godwit {

LevelGrid::LevelGrid(Encoding encoding) : layout_(quant_layout_of(encoding)) {
  const int count = 1 << layout_.bits;
  for (int code = 0; code < count; ++code)
    levels_[code] =
        static_cast<float>(layout_.book != nullptr ? (*layout_.book)[code] : code - layout_.zero);
  int code = 0;
  for (std::size_t i = 0; i < codes_.size(); ++i) {
    if (code + 1 < count && static_cast<float>(i) - kReach >= levels_[code] + levels_[code + 1])
      ++code;
    codes_[i] = static_cast<std::uint8_t>(code);
  }
}

// Each candidate stretches the values a little more over the levels, and so clips a little more.
// Its step and offset are then fitted to its codes by least squares.
GroupLevels LevelGrid::search(std::span<const float> values, const float* costs) const {
  const auto [low, high] = std::ranges::minmax(values);
  const float extreme = high >= -low ? high : low;
  if (std::abs(extreme) < 1e-20F) return {};
  const float top = levels_[(1 << layout_.bits) - 1];
  const float centre = layout_.offsets ? (low + high) / 2 : 0;
  if (layout_.offsets && high - low < 1e-6F * std::abs(extreme)) return {0, centre};
  float weight = 0;
  float total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    weight += costs[i];
    total += costs[i] * (values[i] - centre);
  }

  GroupLevels best;
  float best_fit = -INFINITY;
  const auto consider = [&](float gain, float shift) {
    float sum = 0;
    float squares = 0;
    float along = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float value = values[i] - centre;
      const float own = level(nearest_code(value * gain + shift)) - shift;
      sum += costs[i] * own;
      squares += costs[i] * own * own;
      along += costs[i] * own * value;
    }
    const float mean = layout_.offsets ? sum / weight : 0;
    const float spread = squares - mean * sum;
    const float step = spread > 1e-4F * squares ? (along - mean * total) / spread : 1 / gain;
    const float fit = step * (along - mean * total);  // What the squared error falls by.
    if (!(fit > best_fit)) return;
    best_fit = fit;
    best = {step, layout_.offsets ? centre + total / weight - step * (mean + shift) : 0};
  };
  for (const float beyond : {0.0F, -0.5F, 0.5F, 1.0F, 1.5F}) {
    if (layout_.offsets) {
      consider((top + beyond) / (high - low), top / 2);
    } else if (layout_.book != nullptr) {
      for (const float sign : {1.0F, -1.0F}) consider(sign * top * (1 + beyond / 10) / extreme, 0);
    } else {
      consider((levels_[0] - beyond) / extreme, 0);
    }
  }
  return best;
}

}  // namespace godwit
