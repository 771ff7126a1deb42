#include "model/equalisation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/core.h>

#include "model/embedder.hpp"

namespace godwit {
namespace {

constexpr int kMostExponent = 24;

/// The logarithm to base 2 of each channel's magnitude. It is not finite where that is unknown.
using LogMagnitudes = std::vector<float>;

/// The mean logarithm of a sample of each channel's weights. Scaling the other axis then shifts all
/// channels alike.
LogMagnitudes weight_magnitudes(const Checkpoint::Tensor& tensor, int axis) {
  constexpr std::int64_t kSampled = 128;
  const TensorView sample = axis == 1 ? tensor.corner(kSampled, tensor.shape[1])
                                      : tensor.corner(tensor.shape[0], kSampled).transposed();
  std::vector<float> row(sample.shape[1]);
  LogMagnitudes sums(row.size());
  std::vector<float> counts(row.size());
  for (std::int64_t n = 0; n < sample.shape[0]; ++n) {
    sample.read(n * std::ssize(row), row);
    for (std::size_t i = 0; i < row.size(); ++i) {
      // A float's bits are its logarithm, to within 0.09.
      const auto bits = std::bit_cast<std::int32_t>(std::abs(row[i]));
      sums[i] += bits == 0 ? 0 : static_cast<float>(bits) * 0x1p-23F - 127;
      counts[i] += bits == 0 ? 0.0F : 1.0F;
    }
  }
  std::ranges::transform(sums, counts, sums.begin(), std::divides<>());
  return sums;
}

float finite_median(std::vector<float> values) {
  std::erase_if(values, [](float value) { return !std::isfinite(value); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The large matrices decide, if there are any.
LogMagnitudes reader_magnitudes(const Checkpoint& checkpoint, const ChannelSet& set) {
  std::vector<std::string> readers = set.readers;
  if (std::ranges::any_of(readers, has_output_rows))
    std::erase_if(readers, std::not_fn(has_output_rows));
  LogMagnitudes mean;
  for (const std::string& name : readers) {
    const LogMagnitudes own = weight_magnitudes(checkpoint.at(name), has_output_rows(name) ? 1 : 0);
    mean.resize(own.size());
    for (std::size_t i = 0; i < own.size(); ++i)
      mean[i] += own[i] / static_cast<float>(readers.size());
  }
  return mean;
}

LogMagnitudes estimated_magnitudes(const Checkpoint& checkpoint, const ChannelSet& set,
                                   std::size_t channels) {
  // A low-rank factor, rather than a norm's weight.
  const bool from_matrix = !set.writers.empty() && !has_output_rows(set.writers.front());
  LogMagnitudes result = from_matrix ? weight_magnitudes(checkpoint.at(set.writers.front()), 1)
                                     : LogMagnitudes(channels);
  if (set.norm.empty()) return result;
  std::vector<float> spread = checkpoint.at(set.norm + ".weight").open().to_floats();
  const std::vector<float> bias = checkpoint.at(set.norm + ".bias").open().to_floats();
  for (std::size_t i = 0; i < channels; ++i) spread[i] = std::hypot(spread[i], bias[i]);
  // RWKV-7 adds its bonus between the norm and the gate, so no channel there is silent.
  const float least = from_matrix ? finite_median(spread) : 0;
  for (std::size_t i = 0; i < channels; ++i) result[i] += std::log2(std::hypot(spread[i], least));
  return result;
}

std::vector<float> raised(const Scaling& scaling, const Checkpoint::Factors& factors) {
  if (scaling.set.empty()) return {};
  std::vector<float> result = factors.at(scaling.set);
  for (float& factor : result) {
    const float exponent = static_cast<float>(std::ilogb(factor)) * scaling.power;
    factor = std::ldexp(1.0F, static_cast<int>(exponent));
  }
  return result;
}

}  // namespace

std::vector<ChannelSet> channel_sets(const Checkpoint& checkpoint, int layer, bool head) {
  const std::string prefix = head ? "" : fmt::format("blocks.{}.", layer);
  using Names = std::vector<std::string>;
  const auto present = [&](Names names) {
    for (std::string& name : names) name.insert(0, prefix);
    std::erase_if(names, [&](const std::string& name) { return !checkpoint.has(name); });
    return names;
  };
  std::vector<ChannelSet> sets;
  const auto add = [&](const char* name, Names readers, Names writers, Names buffers,
                       const std::string& norm = "") {
    sets.push_back({prefix + name, layer, present(std::move(readers)), present(std::move(writers)),
                    std::move(buffers), norm.empty() ? "" : prefix + norm});
  };
  if (head) {
    if (is_embedder(checkpoint)) return sets;
    add("head.input", {"head.weight"}, {"ln_out.weight", "ln_out.bias"}, {"head.normed"}, "ln_out");
    return sets;
  }
  add("att.input",
      {"att.receptance.weight", "att.key.weight", "att.value.weight", "att.gate.weight", "att.w1",
       "att.a1", "att.v1", "att.g1", "att.time_maa_w1", "att.time_decay_w1"},
      {}, {"att.xr", "att.xk", "att.xv", "att.xw", "att.xa", "att.xg", "att.xx"}, "ln1");
  // In RWKV-4, only the values could take the factors, and the state holds their sums.
  if (checkpoint.has(prefix + "att.g2")) {
    add("att.gated", {"att.output.weight"}, {"att.g2"}, {"att.g", "att.gated"}, "att.ln_x");
    add("att.a_inner", {"att.a2"}, {"att.a1"}, {"att.a_inner"});
    if (layer > 0) add("att.v_inner", {"att.v2"}, {"att.v1"}, {"att.v_mix_inner"});
  } else if (checkpoint.has(prefix + "att.ln_x.weight")) {
    add("att.gated", {"att.output.weight"}, {"att.ln_x.weight", "att.ln_x.bias"},
        {"att.y", "att.gated"}, "att.ln_x");
  }
  if (layer == 0) std::erase(sets.front().readers, prefix + "att.v1");  // It is not used.
  add("ffn.input", {"ffn.key.weight", "ffn.receptance.weight", "ffn.s1"}, {},
      {"ffn.xk", "ffn.xr", "ffn.xs"}, "ln2");
  add("ffn.hidden", {"ffn.value.weight"}, {"ffn.key.weight"}, {"ffn.k"});
  sets.back().squared = true;
  return sets;
}

MatrixScaling scaling_of(std::span<const ChannelSet> sets, std::string_view tensor) {
  MatrixScaling scaling;
  for (const ChannelSet& set : sets) {
    if (std::ranges::count(set.readers, tensor) > 0) scaling.columns = {set.name};
    if (std::ranges::count(set.writers, tensor) > 0)
      scaling.rows = {set.name, set.squared ? -0.5F : -1.0F};
  }
  return scaling;
}

ScalingFactors::ScalingFactors(const MatrixScaling& scaling, const Checkpoint::Factors& factors)
    : rows_(raised(scaling.rows, factors)), columns_(raised(scaling.columns, factors)) {}

void ScalingFactors::apply(std::int64_t row, std::span<float> values) const {
  if (!rows_.empty()) {
    const float factor = rows_[row];
    for (float& value : values) value *= factor;
  }
  if (!columns_.empty())
    std::ranges::transform(values, columns_, values.begin(), std::multiplies<>());
}

void ScalingFactors::undo(std::int64_t row, std::span<float> values) const {
  if (!rows_.empty()) {
    const float factor = rows_[row];
    for (float& value : values) value /= factor;
  }
  if (!columns_.empty()) std::ranges::transform(values, columns_, values.begin(), std::divides<>());
}

// A block's error is in proportion to the sum of its weights' squares times the sum of its inputs'
// squares. That is least when a factor is the square root of their ratio.
std::vector<float> equalising_factors(const Checkpoint& checkpoint, const ChannelSet& set,
                                      std::span<const float> magnitudes) {
  const LogMagnitudes weights = reader_magnitudes(checkpoint, set);
  LogMagnitudes own(weights.size());
  // Hidden units have scales of their own, which need only stay in fp16's range.
  const bool by_weights = magnitudes.empty() && set.squared;
  if (by_weights) {
    std::ranges::transform(weights, own.begin(), std::negate<>());
  } else if (magnitudes.empty()) {
    own = estimated_magnitudes(checkpoint, set, weights.size());
  } else {
    std::ranges::transform(magnitudes, own.begin(), [](float value) { return std::log2(value); });
  }

  std::vector<float> exponents(weights.size());
  for (std::size_t i = 0; i < own.size(); ++i) exponents[i] = (own[i] - weights[i]) / 2;
  const float centre = finite_median(exponents);
  const float least = by_weights ? 3 : 1;  // A smaller imbalance costs too little to matter.
  for (float& exponent : exponents) {
    exponent -= centre;
    if (!std::isfinite(exponent) || std::abs(exponent) < least) exponent = 0;
  }

  // No channel may grow far beyond the typical one, or it could overflow fp16.
  if (by_weights && std::ranges::min(exponents) < 0) {
    own = weight_magnitudes(checkpoint.at(set.writers.front()), 0);
    for (float& magnitude : own) magnitude *= 2;
  }
  const float ceiling = finite_median(own) + 2;
  const float step = set.squared ? 2 : 1;
  std::vector<float> factors(exponents.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    const float exponent = std::max(exponents[i], std::min(0.0F, own[i] - ceiling));
    const auto rounded = static_cast<int>(std::round(exponent / step) * step);
    factors[i] = std::ldexp(1.0F, std::clamp(rounded, -kMostExponent, kMostExponent));
  }
  return factors;
}

bool is_equalising_factor(float factor, const ChannelSet& set) {
  if (!std::isnormal(factor)) return false;
  const int exponent = std::ilogb(factor);
  return factor == std::ldexp(1.0F, exponent) && std::abs(exponent) <= kMostExponent &&
         (!set.squared || exponent % 2 == 0);
}

}  // namespace godwit
