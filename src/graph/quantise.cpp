#include "graph/quantise.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace godwit {
namespace {

using Strip = std::array<float, kStrip>;
using Codes = std::array<std::uint8_t, kStrip>;

/// The least and the greatest of the values and zero. Their number is a multiple of eight.
std::pair<float, float> range_of(std::span<const float> values) {
  constexpr std::size_t kChains = 8;
  std::array<float, kChains> low{};
  std::array<float, kChains> high{};
  for (std::size_t first = 0; first < values.size(); first += kChains) {
    for (std::size_t i = 0; i < kChains; ++i) {
      low[i] = std::min(low[i], values[first + i]);
      high[i] = std::max(high[i], values[first + i]);
    }
  }
  return {std::ranges::min(low), std::ranges::max(high)};
}

/// The value of the largest magnitude, with its sign.
float extreme(std::span<const float> values) {
  const auto [low, high] = range_of(values);
  return high >= -low ? high : low;
}

/// Rounds away from zero, so that a scale in fp16's coarse subnormal range still spans its values.
Half covering(float scale) {
  const Half nearest = to_half(scale);
  const bool short_of = std::abs(to_float(nearest)) < std::abs(scale);
  return static_cast<Half>(static_cast<int>(nearest) + static_cast<int>(short_of));
}

/// The greatest factor of a group in ggml's own files.
int most_factor(Encoding encoding) {
  if (encoding == Encoding::Q2_K) return 15;
  if (encoding == Encoding::Q3_K) return 31;
  return encoding == Encoding::Q6_K ? 127 : 63;
}

/// Without an offset, the extreme value takes code 0, whose level has no positive counterpart.
GroupLevels spanning(const QuantLayout& layout, std::span<const float> values) {
  if (!layout.offsets) return {extreme(values) / static_cast<float>(-layout.zero)};
  const auto [low, high] = range_of(values);
  return {(high - low) / static_cast<float>((1 << layout.bits) - 1), low};
}

void round_to(const QuantLayout& layout, GroupLevels levels, std::span<const float> values,
              std::uint8_t* codes) {
  const float gain = levels.step == 0 ? 0 : 1 / levels.step;
  const float zero = static_cast<float>(layout.zero) + 0.5F;
  const int top = (1 << layout.bits) - 1;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto code = static_cast<int>((values[i] - levels.offset) * gain + zero);
    codes[i] = static_cast<std::uint8_t>(std::clamp(code, 0, top));
  }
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

void quantise_to_book(Encoding encoding, std::span<const float> values, std::byte* row) {
  QuantisedRowWriter writer(encoding, std::ssize(values), row);
  for (std::int64_t first = 0; first < std::ssize(values); first += kStrip) {
    Strip strip{};
    std::copy_n(&values[first], std::min<std::int64_t>(kStrip, std::ssize(values) - first),
                strip.begin());
    Codes codes{};
    writer.set_block(first / kStrip, fit_book(strip, nearest_levels(encoding), codes));
    writer.set_codes(first / kStrip, codes);
  }
}

template <int Block, int Group>
void quantise_evenly(Encoding encoding, std::span<const float> values, std::byte* row) {
  const QuantLayout& layout = quant_layout_of(encoding);
  QuantisedRowWriter writer(encoding, std::ssize(values), row);
  for (std::int64_t first = 0; first < std::ssize(values); first += Block) {
    const std::int64_t count = std::min<std::int64_t>(Block, std::ssize(values) - first);
    std::array<float, Block> block{};
    std::copy_n(&values[first], count, block.begin());
    const auto group = [&](int n) { return std::span(block).subspan(n * Group, Group); };
    std::array<GroupLevels, Block / Group> wanted{};
    for (int n = 0; n < Block / Group; ++n) wanted[n] = spanning(layout, group(n));
    const BlockScales scales(encoding, wanted);
    scales.write(writer, first / Block);
    std::array<std::uint8_t, Block> codes{};
    for (int n = 0; n < Block / Group; ++n)
      round_to(layout, scales.levels(n), group(n), &codes[n * Group]);
    for (int i = 0; i < count; i += kStrip)
      writer.set_codes((first + i) / kStrip, std::span(codes).subspan(i).template first<kStrip>());
  }
}

}  // namespace

BlockScales::BlockScales(Encoding encoding, std::span<const GroupLevels> wanted) {
  if (quant_layout_of(encoding).group == 0) {
    scale_ = covering(wanted[0].step);
    offset_ = to_half(wanted[0].offset);
    return;
  }
  groups_ = static_cast<int>(wanted.size());
  const auto most = static_cast<float>(most_factor(encoding));
  const auto share = [&](float GroupLevels::* field, Half& unit, auto& factors) {
    float largest = 0;
    for (const GroupLevels& group : wanted) largest = std::max(largest, std::abs(group.*field));
    unit = covering(largest / most);
    const float gain = largest == 0 ? 0 : 1 / to_float(unit);
    for (int n = 0; n < groups_; ++n) {
      const float factor = wanted[n].*field * gain;
      factors[n] = static_cast<std::int8_t>(factor + std::copysign(0.5F, factor));
    }
  };
  share(&GroupLevels::step, scale_, factors_);
  share(&GroupLevels::offset, offset_, offset_factors_);
}

GroupLevels BlockScales::levels(int group) const {
  return {to_float(scale_) * static_cast<float>(factors_[group]),
          to_float(offset_) * static_cast<float>(offset_factors_[group])};
}

void BlockScales::write(QuantisedRowWriter& writer, std::int64_t block) const {
  writer.set_block(block, scale_, offset_);
  for (int n = 0; n < groups_; ++n)
    writer.set_group(block * groups_ + n, factors_[n], offset_factors_[n]);
}

void quantise_row(Encoding encoding, std::span<const float> values, std::byte* row) {
  const QuantLayout& layout = quant_layout_of(encoding);
  if (layout.book != nullptr) return quantise_to_book(encoding, values, row);
  if (layout.group == 0) return quantise_evenly<kStrip, kStrip>(encoding, values, row);
  if (layout.group == kStrip) return quantise_evenly<256, kStrip>(encoding, values, row);
  quantise_evenly<256, kStrip / 2>(encoding, values, row);
}

}  // namespace godwit
