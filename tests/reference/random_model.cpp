#include "reference/random_model.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace godwit::reference {
namespace {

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

  /// A `*.weight` matrix whose outputs are about `gain` times the size of its inputs.
  void linear(const std::string& name, int in, int out, double gain) {
    uniform(name + ".weight", {out, in}, -bound(in, gain), bound(in, gain));
  }

  /// The factors `name`1 and `name`2, together of the given `gain`.
  void low_rank(const std::string& name, int width, int rank, double gain) {
    uniform(name + "1", {width, rank}, -bound(width, 1), bound(width, 1));
    uniform(name + "2", {rank, width}, -bound(rank, gain), bound(rank, gain));
  }

  void norm(const std::string& name, int width) {
    uniform(name + ".weight", {width}, 0.65, 1.35);
    uniform(name + ".bias", {width}, -0.25, 0.25);
  }

  Tensors take() { return std::move(tensors_); }

 private:
  /// Values uniform in (-b, b) have the variance b^2 / 3.
  static double bound(int inputs, double gain) { return gain * std::sqrt(3.0 / inputs); }

  std::mt19937_64 bits_;
  Tensors tensors_;
};

void add_time_mix(Builder& model, const std::string& att, const Sizes& sizes, bool first_layer) {
  const int width = sizes.width;
  for (const char* name : {"x_r", "x_w", "x_k", "x_v", "x_a", "x_g"}) {
    model.uniform(att + name, {1, 1, width}, -0.1, 1.1);
  }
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
  // Where a head's output nearly cancels, the group norm magnifies its rounding error. Small r, k
  // and v let the norm's epsilon bound that.
  model.linear(att + "receptance", width, width, 0.35);
  model.linear(att + "key", width, width, 0.25);
  model.linear(att + "value", width, width, 0.5);
  model.linear(att + "output", width, width, 1);
  model.norm(att + "ln_x", width);
}

}  // namespace

Tensors random_rwkv7(const Sizes& sizes, std::uint64_t seed) {
  if (sizes.head_size <= 0 || sizes.width % sizes.head_size != 0) {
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
    add_time_mix(model, block + "att.", sizes, layer == 0);
    model.norm(block + "ln2", width);
    model.uniform(block + "ffn.x_k", {1, 1, width}, -0.1, 1.1);
    model.linear(block + "ffn.key", width, sizes.hidden, 1);
    model.linear(block + "ffn.value", sizes.hidden, width, 0.6);
  }
  model.norm("ln_out", width);
  model.linear("head", width, sizes.vocab, 2.5);
  return model.take();
}

}  // namespace godwit::reference
