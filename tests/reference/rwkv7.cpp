#include "reference/rwkv7.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <stdexcept>
#include <utility>

namespace godwit::reference {
namespace {

using Vector = std::vector<double>;

constexpr double kLayerNormEpsilon = 1e-5;
constexpr double kGroupNormEpsilon = 64e-5;
constexpr double kSmallestKeyNorm = 1e-12;

std::string block(std::size_t layer) { return "blocks." + std::to_string(layer) + "."; }

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double hyperbolic_tangent(double x) { return std::tanh(x); }
double squared_relu(double x) { return x > 0 ? x * x : 0; }

Vector each(double (*function)(double), Vector x) {
  for (double& value : x) value = function(value);
  return x;
}

Vector add(Vector a, const Vector& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] += b[i];
  return a;
}

Vector multiply(Vector a, const Vector& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] *= b[i];
  return a;
}

Vector mix(Vector a, const Vector& b, const Vector& share_of_b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] += (b[i] - a[i]) * share_of_b[i];
  return a;
}

/// The product with a `*.weight` matrix, which is stored [out, in].
Vector linear(const Tensor& matrix, const Vector& x) {
  Vector y(matrix.shape[0]);
  for (std::size_t o = 0; o < y.size(); ++o) {
    for (std::size_t i = 0; i < x.size(); ++i) y[o] += matrix.values[o * x.size() + i] * x[i];
  }
  return y;
}

/// The product with a low-rank factor, which is stored [in, out].
Vector project(const Vector& x, const Tensor& factor) {
  Vector y(factor.shape[1]);
  for (std::size_t i = 0; i < x.size(); ++i) {
    for (std::size_t o = 0; o < y.size(); ++o) y[o] += x[i] * factor.values[i * y.size() + o];
  }
  return y;
}

/// Brings each run of `size` values to mean 0 and variance 1.
Vector standardise(Vector x, std::size_t size, double epsilon) {
  const auto count = static_cast<double>(size);
  for (std::size_t first = 0; first < x.size(); first += size) {
    const std::span run(&x[first], size);
    double mean = 0;
    for (double value : run) mean += value / count;
    double variance = 0;
    for (double value : run) variance += (value - mean) * (value - mean) / count;
    for (double& value : run) value = (value - mean) / std::sqrt(variance + epsilon);
  }
  return x;
}

/// Brings each run of `size` values to length 1.
Vector unit_length(Vector x, std::size_t size) {
  for (std::size_t first = 0; first < x.size(); first += size) {
    const std::span run(&x[first], size);
    double squares = 0;
    for (double value : run) squares += value * value;
    for (double& value : run) value /= std::max(std::sqrt(squares), kSmallestKeyNorm);
  }
  return x;
}

/// Stores `u` as the layer's shift vector and returns the one it replaces.
Vector shift(Vector& shifts, std::size_t layer, Vector u) {
  std::swap_ranges(u.begin(), u.end(), &shifts[layer * u.size()]);
  return u;
}

}  // namespace

Rwkv7::Rwkv7(Tensors tensors)
    : tensors_(std::move(tensors)),
      vocab_(tensor("emb.weight").shape[0]),
      width_(tensor("emb.weight").shape[1]),
      head_size_(tensor("blocks.0.att.r_k").shape[1]) {
  while (tensors_.contains(block(layers_) + "att.r_k")) ++layers_;
}

State Rwkv7::initial_state() const {
  return {.att_shift = Vector(layers_ * width_),
          .ffn_shift = Vector(layers_ * width_),
          .wkv = Vector(layers_ * width_ * head_size_)};
}

Vector Rwkv7::step(State& state, int token) const {
  if (token < 0 || std::cmp_greater_equal(token, vocab_)) {
    throw std::out_of_range("token " + std::to_string(token) + " is not in the vocabulary");
  }
  const double* embedding = &tensor("emb.weight").values[token * width_];
  Vector x = layer_norm("blocks.0.ln0", Vector(embedding, embedding + width_));
  Vector v_first;
  for (std::size_t layer = 0; layer < layers_; ++layer) {
    Vector u = layer_norm(block(layer) + "ln1", x);
    x = add(x, time_mix(layer, u, shift(state.att_shift, layer, u), v_first, state.wkv));
    u = layer_norm(block(layer) + "ln2", x);
    x = add(x, channel_mix(layer, u, shift(state.ffn_shift, layer, u)));
  }
  return linear(tensor("head.weight"), layer_norm("ln_out", x));
}

const Tensor& Rwkv7::tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw std::out_of_range("the model has no tensor " + name);
  return found->second;
}

Vector Rwkv7::layer_norm(const std::string& name, const Vector& x) const {
  return add(multiply(standardise(x, width_, kLayerNormEpsilon), tensor(name + ".weight").values),
             tensor(name + ".bias").values);
}

Vector Rwkv7::time_mix(std::size_t layer, const Vector& u, const Vector& p, Vector& v_first,
                       Vector& wkv) const {
  const auto att = [&](const char* name) -> const Tensor& {
    return tensor(block(layer) + "att." + name);
  };
  const auto mixed = [&](const char* name) { return mix(u, p, att(name).values); };
  const auto gate = [&](const Vector& hidden, const char* factor, const char* bias) {
    return each(sigmoid, add(project(hidden, att(factor)), att(bias).values));
  };

  const Vector r = linear(att("receptance.weight"), mixed("x_r"));
  Vector k = linear(att("key.weight"), mixed("x_k"));
  Vector v = linear(att("value.weight"), mixed("x_v"));
  Vector w = gate(each(hyperbolic_tangent, project(mixed("x_w"), att("w1"))), "w2", "w0");
  for (double& decay : w) decay = std::exp(-std::exp(-0.5) * decay);
  const Vector a = gate(project(mixed("x_a"), att("a1")), "a2", "a0");
  const Vector g = project(each(sigmoid, project(mixed("x_g"), att("g1"))), att("g2"));

  const Vector kappa = unit_length(multiply(k, att("k_k").values), head_size_);
  k = mix(k, multiply(k, a), att("k_a").values);
  if (layer == 0) {
    v_first = v;
  } else {
    v = mix(v, v_first, gate(project(mixed("x_v"), att("v1")), "v2", "v0"));
  }

  // Each head has a matrix s(i, j) over its key channels i and its value channels j.
  const Vector& r_k = att("r_k").values;
  Vector y(width_);
  Vector bonus(width_);
  for (std::size_t first = 0; first < width_; first += head_size_) {
    const std::size_t end = first + head_size_;
    const auto s = [&](std::size_t i, std::size_t j) -> double& {
      return wkv[(layer * width_ + i) * head_size_ + (j - first)];
    };
    for (std::size_t j = first; j < end; ++j) {
      double recalled = 0;
      for (std::size_t i = first; i < end; ++i) recalled += kappa[i] * s(i, j);
      for (std::size_t i = first; i < end; ++i) {
        s(i, j) = w[i] * s(i, j) - kappa[i] * a[i] * recalled + k[i] * v[j];
        y[j] += r[i] * s(i, j);
        bonus[j] += r[i] * k[i] * r_k[i] * v[j];
      }
    }
  }

  y = standardise(y, head_size_, kGroupNormEpsilon);
  y = add(multiply(y, att("ln_x.weight").values), att("ln_x.bias").values);
  return linear(att("output.weight"), multiply(add(y, bonus), g));
}

Vector Rwkv7::channel_mix(std::size_t layer, const Vector& u, const Vector& p) const {
  const std::string ffn = block(layer) + "ffn.";
  const Vector k = linear(tensor(ffn + "key.weight"), mix(u, p, tensor(ffn + "x_k").values));
  return linear(tensor(ffn + "value.weight"), each(squared_relu, k));
}

}  // namespace godwit::reference
