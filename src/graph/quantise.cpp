#include "graph/quantise.hpp"

#include <algorithm>
#include <cmath>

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

/// The extreme value takes the code -128, the one that has no opposite.
Half fit_integers(const Strip& values, Codes& codes) {
  const Half scale = covering(extreme(values) / -128);
  const float gain = inverse(scale);
  for (int i = 0; i < kStrip; ++i) {
    codes[i] =
        static_cast<std::uint8_t>(std::clamp(static_cast<int>(values[i] * gain + 128.5F), 0, 255));
  }
  return scale;
}

/// The extreme value takes the code for +127, since a book has more levels on that side. The scale
/// is then the one that gives those codes the least squared error.
Half fit_book(const Strip& values, const CodeBook& book, Codes& codes) {
  const float largest = extreme(values);
  const float gain = std::abs(largest) < 1e-30F ? 0 : 127 / largest;
  std::array<int, kStrip> levels{};
  for (std::size_t level = 1; level < book.size(); ++level) {
    const float boundary = static_cast<float>(book[level - 1] + book[level]) / 2;
    for (int i = 0; i < kStrip; ++i) levels[i] += static_cast<int>(values[i] * gain >= boundary);
  }
  float along = 0;
  float squares = 0;
  for (int i = 0; i < kStrip; ++i) {
    codes[i] = static_cast<std::uint8_t>(levels[i]);
    const auto level = static_cast<float>(book[levels[i]]);
    along += values[i] * level;
    squares += level * level;
  }
  return to_half(squares == 0 ? 0 : along / squares);
}

}  // namespace

void quantise_row(Encoding encoding, std::span<const float> values, std::byte* row) {
  const CodeBook* book = packing_of(encoding).book;
  PackedRowWriter writer(encoding, std::ssize(values), row);
  for (std::int64_t first = 0; first < std::ssize(values); first += kStrip) {
    Strip strip{};
    std::copy_n(&values[first], std::min<std::int64_t>(kStrip, std::ssize(values) - first),
                strip.begin());
    Codes codes{};
    writer.set_block(first / kStrip,
                     book != nullptr ? fit_book(strip, *book, codes) : fit_integers(strip, codes));
    writer.set_codes(first / kStrip, codes);
  }
}

}  // namespace godwit
