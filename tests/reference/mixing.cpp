#include "reference/mixing.hpp"

#include <algorithm>
#include <stdexcept>

namespace godwit::reference {
namespace {

constexpr double kGroupNormEpsilon = 64e-5;
constexpr double kSmallestKeyNorm = 1e-12;

double double_exponential(double x) { return std::exp(-std::exp(x)); }

/// The input of one matrix in RWKV-4 and RWKV-5, whose weight is the share of the current token.
Vector shifted(const Scope& scope, const std::string& name, const Vector& u, const Vector& p) {
  return mix(p, u, scope["time_mix_" + name]);
}

/// Repeats a value that is given once a head over the head's channels.
Vector per_channel(const Vector& values, std::size_t width) {
  Vector all(width);
  for (std::size_t c = 0; c < width; ++c) all[c] = values[c / (width / values.size())];
  return all;
}

struct LinearAttention {
  Vector r, k, v;
  Vector gate, decay, bonus;
};

/// What RWKV-5 and RWKV-6 share: everything after their projections.
Vector attend(const Scope& att, const LinearAttention& in, std::span<double> wkv) {
  const std::size_t width = in.r.size();
  const std::size_t head_size = wkv.size() / width;
  Vector y(width);
  for (std::size_t i = 0; i < width; ++i) {
    const std::size_t first = i - i % head_size;
    for (std::size_t j = first; j < first + head_size; ++j) {
      double& s = wkv[i * head_size + (j - first)];
      y[j] += in.r[i] * (in.bonus[i] * in.k[i] * in.v[j] + s);
      s = in.decay[i] * s + in.k[i] * in.v[j];
    }
  }
  return att.linear("output", multiply(att.norm("ln_x", y, head_size, kGroupNormEpsilon), in.gate));
}

}  // namespace

const Tensor& Scope::tensor(const std::string& name) const {
  const auto found = tensors_->find(prefix_ + name);
  if (found == tensors_->end()) throw std::out_of_range("the model lacks " + prefix_ + name);
  return found->second;
}

Vector Scope::linear(const std::string& name, const Vector& x) const {
  return reference::linear(tensor(name + ".weight"), x);
}

Vector Scope::norm(const std::string& name, const Vector& x, std::size_t size,
                   double epsilon) const {
  return add(multiply(standardise(x, size, epsilon), tensor(name + ".weight").values),
             tensor(name + ".bias").values);
}

Vector time_mix_v4(const Scope& att, const Vector& u, const Vector& p, const Averages& state) {
  const Vector r = each(sigmoid, att.linear("receptance", shifted(att, "r", u, p)));
  const Vector k = att.linear("key", shifted(att, "k", u, p));
  const Vector v = att.linear("value", shifted(att, "v", u, p));
  const Vector& bonus = att["time_first"];
  const Vector& decay = att["time_decay"];

  Vector y(u.size());
  for (std::size_t c = 0; c < y.size(); ++c) {
    struct Sums {
      double num, den, max;
    };
    // The past with the log-weight `past`, and this token with the log-weight `present`.
    const auto merge = [&](double past, double present) {
      const double max = std::max(past, present);
      return Sums{std::exp(past - max) * state.num[c] + std::exp(present - max) * v[c],
                  std::exp(past - max) * state.den[c] + std::exp(present - max), max};
    };
    const Sums now = merge(state.max[c], bonus[c] + k[c]);
    const Sums next = merge(state.max[c] - std::exp(decay[c]), k[c]);
    y[c] = now.num / now.den;
    state.num[c] = next.num;
    state.den[c] = next.den;
    state.max[c] = next.max;
  }
  return att.linear("output", multiply(r, y));
}

Vector time_mix_v5(const Scope& att, const Vector& u, const Vector& p, std::span<double> wkv) {
  const std::size_t width = u.size();
  const LinearAttention in{
      .r = att.linear("receptance", shifted(att, "r", u, p)),
      .k = att.linear("key", shifted(att, "k", u, p)),
      .v = att.linear("value", shifted(att, "v", u, p)),
      .gate = att.has("gate.weight") ? each(silu, att.linear("gate", shifted(att, "g", u, p)))
                                     : Vector(width, 1.0),
      .decay = per_channel(each(double_exponential, att["time_decay"]), width),
      .bonus = per_channel(
          att.has("time_faaaa") ? att["time_faaaa"] : each(exponential, att["time_first"]), width)};
  return attend(att, in, wkv);
}

Vector time_mix_v6(const Scope& att, const Vector& u, const Vector& p, std::span<double> wkv) {
  const auto hidden = [&](const Vector& x, const char* factor) {
    return each(hyperbolic_tangent, project(x, att[factor]));
  };
  const Vector z = hidden(mix(u, p, att["time_maa_x"]), "time_maa_w1");
  const std::string order = "wkvrg";
  const auto mixed = [&](char name) {
    const auto part = [&](const Vector& whole) {
      const std::size_t size = whole.size() / order.size();
      return std::span(whole).subspan(order.find(name) * size, size);
    };
    const Vector offset = project(part(z), part(att["time_maa_w2"]));
    return mix(u, p, add(offset, att[std::string("time_maa_") + name]));
  };
  const Vector w = project(hidden(mixed('w'), "time_decay_w1"), att["time_decay_w2"]);
  const LinearAttention in{.r = att.linear("receptance", mixed('r')),
                           .k = att.linear("key", mixed('k')),
                           .v = att.linear("value", mixed('v')),
                           .gate = each(silu, att.linear("gate", mixed('g'))),
                           .decay = each(double_exponential, add(w, att["time_decay"])),
                           .bonus = att["time_faaaa"]};
  return attend(att, in, wkv);
}

Vector time_mix_v7(const Scope& att, const Vector& u, const Vector& p, std::span<double> wkv,
                   Vector& v_first) {
  const std::size_t width = u.size();
  const std::size_t head_size = wkv.size() / width;
  const auto mixed = [&](const char* name) { return mix(u, p, att[name]); };
  const auto gate = [&](const Vector& hidden, const char* factor, const char* bias) {
    return each(sigmoid, add(project(hidden, att[factor]), att[bias]));
  };

  const Vector r = att.linear("receptance", mixed("x_r"));
  Vector k = att.linear("key", mixed("x_k"));
  Vector v = att.linear("value", mixed("x_v"));
  Vector w = gate(each(hyperbolic_tangent, project(mixed("x_w"), att["w1"])), "w2", "w0");
  for (double& decay : w) decay = std::exp(-std::exp(-0.5) * decay);
  const Vector a = gate(project(mixed("x_a"), att["a1"]), "a2", "a0");
  const Vector g = project(each(sigmoid, project(mixed("x_g"), att["g1"])), att["g2"]);

  const Vector kappa = unit_length(multiply(k, att["k_k"]), head_size, kSmallestKeyNorm);
  k = mix(k, multiply(k, a), att["k_a"]);
  if (v_first.empty()) {
    v_first = v;
  } else {
    v = mix(v, v_first, gate(project(mixed("x_v"), att["v1"]), "v2", "v0"));
  }

  const Vector& r_k = att["r_k"];
  Vector y(width);
  Vector bonus(width);
  for (std::size_t j = 0; j < width; ++j) {
    const std::size_t first = j - j % head_size;
    const std::size_t end = first + head_size;
    const auto s = [&](std::size_t i) -> double& { return wkv[i * head_size + (j - first)]; };
    double recalled = 0;
    for (std::size_t i = first; i < end; ++i) recalled += kappa[i] * s(i);
    for (std::size_t i = first; i < end; ++i) {
      s(i) = w[i] * s(i) - kappa[i] * a[i] * recalled + k[i] * v[j];
      y[j] += r[i] * s(i);
      bonus[j] += r[i] * k[i] * r_k[i] * v[j];
    }
  }
  y = att.norm("ln_x", y, head_size, kGroupNormEpsilon);
  return att.linear("output", multiply(add(y, bonus), g));
}

Vector channel_mix(Version version, const Scope& ffn, const Vector& u, const Vector& p) {
  const auto mixed = [&](const std::string& name) {
    if (version < Version::V6) return shifted(ffn, name, u, p);
    return mix(u, p, ffn[(version == Version::V6 ? "time_maa_" : "x_") + name]);
  };
  Vector y = ffn.linear("value", each(squared_relu, ffn.linear("key", mixed("k"))));
  if (version == Version::V7) return y;
  return multiply(y, each(sigmoid, ffn.linear("receptance", mixed("r"))));
}

}  // namespace godwit::reference
