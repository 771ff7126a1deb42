#include "graph/quantise.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace godwit {
namespace {

using Strip = std::array<float, kStrip>;
using Codes = std::array<std::uint8_t, kStrip>;

/// The value of the largest magnitude, with its sign.
float extreme(const Strip& values) {
  float low = 0;
  float high = 0;
  for (const float value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return high >= -low ? high : low;
}

/// Rounds away from zero, so that a scale in fp16's coarse subnormal range still spans its values.
Half covering(float scale) {
  const Half nearest = to_half(scale);
  const bool short_of = std::abs(to_float(nearest)) < std::abs(scale);
  return static_cast<Half>(static_cast<int>(nearest) + static_cast<int>(short_of));
}

float inverse(Half scale) { return to_float(scale) == 0 ? 0 : 1 / to_float(scale); }

/// Maps the extreme value to -128, the code with no positive counterpart.
Half fit_integers(const Strip& values, Codes& codes) {
  const Half scale = covering(extreme(values) / -128);
  const float gain = inverse(scale);
  for (int i = 0; i < kStrip; ++i) {
    codes[i] =
        static_cast<std::uint8_t>(std::clamp(static_cast<int>(values[i] * gain + 128.5F), 0, 255));
  }
  return scale;
}

/// Looks up a code book's nearest level for any value within kReach. The boundaries between levels
/// are multiples of 0.5, so a table in steps of 0.5 is exact.
struct NearestLevels {
  static constexpr int kReach = 144;

  explicit NearestLevels(const CodeBook& book) {
    std::size_t code = 0;
    for (int i = 0; i < 4 * kReach; ++i) {
      if (code + 1 < book.size() && i - 2 * kReach >= book[code] + book[code + 1]) ++code;
      codes[i] = static_cast<std::uint8_t>(code);
      levels[i] = static_cast<float>(book[code]);
    }
  }

  static int place_of(float value) { return static_cast<int>(2 * value + 2 * kReach); }

  std::array<std::uint8_t, std::size_t{4} * kReach> codes{};
  std::array<float, std::size_t{4} * kReach> levels{};
};

/// Maps the extreme value to a few candidate levels, fits a least-squares scale to each set of
/// codes, and keeps the best.
Half fit_book(const Strip& values, const NearestLevels& nearest, Codes& codes) {
  // On normally distributed weights, the last two take 14% off the error, and a fourth only 2%.
  constexpr std::array kTargets{127.0F, -133.0F, -121.0F};
  constexpr int kChains = 8;
  const float largest = extreme(values);
  std::array<int, kStrip> best{};
  float best_fit = -1;
  float scale = 0;
  for (const float target : kTargets) {
    const float gain = std::abs(largest) < 1e-30F ? 0 : target / largest;
    std::array<int, kStrip> places{};
    for (int i = 0; i < kStrip; ++i) places[i] = NearestLevels::place_of(values[i] * gain);
    std::array<float, kChains> alongs{};
    std::array<float, kChains> squares{};
    for (int first = 0; first < kStrip; first += kChains) {
      for (int i = 0; i < kChains; ++i) {
        const float level = nearest.levels[places[first + i]];
        alongs[i] += values[first + i] * level;
        squares[i] += level * level;
      }
    }
    const float along = std::accumulate(alongs.begin(), alongs.end(), 0.0F);
    const float square = std::accumulate(squares.begin(), squares.end(), 0.0F);
    const float fitted = square == 0 ? 0 : along / square;
    if (fitted * along <= best_fit) continue;
    best_fit = fitted * along;  // What the squared error falls by.
    best = places;
    scale = fitted;
  }
  for (int i = 0; i < kStrip; ++i) codes[i] = nearest.codes[best[i]];
  return to_half(scale);
}

const NearestLevels& nearest_levels(Encoding encoding) {
  static const NearestLevels normal(*quant_layout_of(Encoding::NF4).book);
  static const NearestLevels student(*quant_layout_of(Encoding::SF4).book);
  return encoding == Encoding::NF4 ? normal : student;
}

}  // namespace

void quantise_row(Encoding encoding, std::span<const float> values, std::byte* row) {
  QuantisedRowWriter writer(encoding, std::ssize(values), row);
  for (std::int64_t first = 0; first < std::ssize(values); first += kStrip) {
    Strip strip{};
    std::copy_n(&values[first], std::min<std::int64_t>(kStrip, std::ssize(values) - first),
                strip.begin());
    Codes codes{};
    writer.set_block(first / kStrip, encoding == Encoding::Int8
                                         ? fit_integers(strip, codes)
                                         : fit_book(strip, nearest_levels(encoding), codes));
    writer.set_codes(first / kStrip, codes);
  }
}

}  // namespace godwit
