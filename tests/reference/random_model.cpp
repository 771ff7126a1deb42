#include "reference/random_model.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace godwit::reference {
namespace {

// Before RWKV-7 a decay is exp(-exp(x)). These span memories of one token to hundreds.
constexpr double kSlowestDecay = -5;
constexpr double kFastestDecay = 1;

/// Keeps the 8 significant bits of bf16, and none below 2^-24, the smallest step of fp16.
double round_to_16_bits(double value) {
  int exponent = 0;
  std::frexp(value, &exponent);
  const double step = std::ldexp(1.0, std::max(exponent - 8, -24));
  return std::round(value / step) * step;
}

class Builder {
 public:
  explicit Builder(std::uint64_t seed) : bits_(seed) {}

  void uniform(const std::string& name, std::vector<std::int64_t> shape, double low, double high) {
    std::int64_t count = 1;
    for (std::int64_t size : shape) count *= size;
    std::vector<double> values(count);
    for (double& value : values) {
      // The standard fixes an engine's output, but not a distribution's.
      const double fraction = static_cast<double>(bits_() >> 11) * 0x1p-53;
      value = round_to_16_bits(low + (high - low) * fraction);
    }
    tensors_[name] = {std::move(shape), std::move(values)};
  }

  /// Values whose products with `inputs` inputs sum to about `gain` times the size of those.
  void scaled(const std::string& name, std::vector<std::int64_t> shape, int inputs, double gain) {
    // Values uniform in (-b, b) have the variance b^2 / 3.
    const double bound = gain * std::sqrt(3.0 / inputs);
    uniform(name, std::move(shape), -bound, bound);
  }

  /// A `*.weight` matrix whose outputs are about `gain` times the size of its inputs.
  void linear(const std::string& name, int in, int out, double gain) {
    scaled(name + ".weight", {out, in}, in, gain);
  }

  /// The factors `name`1 and `name`2, together of the given `gain`.
  void low_rank(const std::string& name, int width, int rank, double gain) {
    scaled(name + "1", {width, rank}, width, 1);
    scaled(name + "2", {rank, width}, rank, gain);
  }

  /// One token-shift vector `prefix`X for each letter X of `letters`.
  void mixes(const std::string& prefix, std::string_view letters, int width) {
    for (const char letter : letters) uniform(prefix + letter, {1, 1, width}, -0.1, 1.1);
  }

  void norm(const std::string& name, int width) {
    uniform(name + ".weight", {width}, 0.65, 1.35);
    uniform(name + ".bias", {width}, -0.25, 0.25);
  }

  Tensors take() { return std::move(tensors_); }

 private:
  std::mt19937_64 bits_;
  Tensors tensors_;
};

void add_head_projections(Builder& model, const std::string& att, int width) {
  // Where a head's output nearly cancels, the group norm magnifies its rounding error. Small r, k
  // and v let the norm's epsilon bound that.
  model.linear(att + "receptance", width, width, 0.35);
  model.linear(att + "key", width, width, 0.25);
  model.linear(att + "value", width, width, 0.5);
  model.linear(att + "output", width, width, 1);
  model.norm(att + "ln_x", width);
}

void add_time_mix_v4(Builder& model, const std::string& att, const Sizes& sizes) {
  const int width = sizes.width;
  model.mixes(att + "time_mix_", "kvr", width);
  model.uniform(att + "time_decay", {width}, kSlowestDecay, kFastestDecay);
  model.uniform(att + "time_first", {width}, -1.5, 1.5);
  for (const char* name : {"receptance", "key", "value", "output"}) {
    model.linear(att + name, width, width, 1.25);
  }
}

void add_time_mix_v5(Builder& model, const std::string& att, Version version, const Sizes& sizes) {
  const int width = sizes.width;
  const bool gated = version != Version::V5NoGate;
  std::vector<std::int64_t> shape = {width / sizes.head_size};
  if (version == Version::V52) shape.push_back(sizes.head_size);
  model.mixes(att + "time_mix_", gated ? "kvrg" : "kvr", width);
  model.uniform(att + "time_decay", shape, kSlowestDecay, kFastestDecay);
  model.uniform(att + (gated ? "time_faaaa" : "time_first"), shape, -1, 1);
  if (gated) model.linear(att + "gate", width, width, 1);
  add_head_projections(model, att, width);
}

void add_time_mix_v6(Builder& model, const std::string& att, const Sizes& sizes) {
  const int width = sizes.width;
  const int rank = sizes.rank_a;
  model.mixes(att + "time_maa_", "xwkvrg", width);
  model.scaled(att + "time_maa_w1", {width, std::int64_t{5} * rank}, width, 1);
  model.scaled(att + "time_maa_w2", {5, rank, width}, rank, 0.4);
  model.uniform(att + "time_decay", {1, 1, width}, kSlowestDecay, kFastestDecay);
  model.low_rank(att + "time_decay_w", width, sizes.rank_w, 1.5);
  model.uniform(att + "time_faaaa", {width / sizes.head_size, sizes.head_size}, -1, 1);
  model.linear(att + "gate", width, width, 1);
  add_head_projections(model, att, width);
}

void add_time_mix_v7(Builder& model, const std::string& att, const Sizes& sizes, bool first_layer) {
  const int width = sizes.width;
  model.mixes(att + "x_", "rwkvag", width);
  // From decays near the floor of 0.545 to memories of thousands of tokens.
  model.uniform(att + "w0", {1, 1, width}, -7, 2);
  model.low_rank(att + "w", width, sizes.rank_w, 1.5);
  model.uniform(att + "a0", {1, 1, width}, -1.5, 1.5);
  model.low_rank(att + "a", width, sizes.rank_a, 1);
  if (!first_layer) {
    model.uniform(att + "v0", {1, 1, width}, -1.5, 1.5);
    model.low_rank(att + "v", width, sizes.rank_v, 1);
  }
  model.low_rank(att + "g", width, sizes.rank_g, 1.5);
  model.uniform(att + "k_k", {1, 1, width}, 0.2, 1.3);
  model.uniform(att + "k_a", {1, 1, width}, 0.5, 1.4);
  model.uniform(att + "r_k", {width / sizes.head_size, sizes.head_size}, -0.7, 0.7);
  add_head_projections(model, att, width);
}

void add_time_mix(Builder& model, const std::string& att, Version version, const Sizes& sizes,
                  bool first_layer) {
  switch (version) {
    case Version::V4: return add_time_mix_v4(model, att, sizes);
    case Version::V6: return add_time_mix_v6(model, att, sizes);
    case Version::V7: return add_time_mix_v7(model, att, sizes, first_layer);
    default: return add_time_mix_v5(model, att, version, sizes);
  }
}

void add_channel_mix(Builder& model, const std::string& ffn, Version version, const Sizes& sizes) {
  const int width = sizes.width;
  if (version == Version::V7) {
    model.mixes(ffn + "x_", "k", width);
  } else {
    model.mixes(ffn + (version == Version::V6 ? "time_maa_" : "time_mix_"), "kr", width);
    model.linear(ffn + "receptance", width, width, 1);
  }
  model.linear(ffn + "key", width, sizes.hidden, 1);
  model.linear(ffn + "value", sizes.hidden, width, 0.6);
}

}  // namespace

Tensors random_model(Version version, const Sizes& sizes, std::uint64_t seed) {
  if (version != Version::V4 && (sizes.head_size <= 0 || sizes.width % sizes.head_size != 0)) {
    throw std::invalid_argument("the width must be a multiple of the head size");
  }
  const int width = sizes.width;
  Builder model(seed);
  // Small and off centre, so that the mean and the epsilon of ln0 both matter.
  model.uniform("emb.weight", {sizes.vocab, width}, -0.08, 0.1);
  model.norm("blocks.0.ln0", width);
  for (int layer = 0; layer < sizes.layers; ++layer) {
    const std::string block = "blocks." + std::to_string(layer) + ".";
    model.norm(block + "ln1", width);
    add_time_mix(model, block + "att.", version, sizes, layer == 0);
    model.norm(block + "ln2", width);
    add_channel_mix(model, block + "ffn.", version, sizes);
  }
  model.norm("ln_out", width);
  model.linear("head", width, sizes.vocab, 2.5);
  return model.take();
}

}  // namespace godwit::reference
