#include "reference/model.hpp"

#include <algorithm>
#include <span>
#include <stdexcept>
#include <utility>

#include "reference/mixing.hpp"

namespace godwit::reference {
namespace {

constexpr double kLayerNormEpsilon = 1e-5;
constexpr double kLogOfNothing = -1e30;

Scope block(const Tensors& tensors, std::size_t layer) {
  return {tensors, "blocks." + std::to_string(layer) + "."};
}

Version detect_version(const Scope& att) {
  if (att.has("r_k")) return Version::V7;
  if (att.has("time_maa_x")) return Version::V6;
  if (!att.has("ln_x.weight")) return Version::V4;
  if (!att.has("gate.weight")) return Version::V5NoGate;
  return att["time_decay"].size() < att["ln_x.weight"].size() ? Version::V5Gate : Version::V52;
}

Vector layer_norm(const Scope& scope, const std::string& name, const Vector& x) {
  return scope.norm(name, x, x.size(), kLayerNormEpsilon);
}

/// Stores `u` as the shift vector and returns the one it replaces.
Vector shift(std::span<double> stored, Vector u) {
  std::ranges::swap_ranges(u, stored);
  return u;
}

}  // namespace

Model::Model(Tensors tensors)
    : tensors_(std::move(tensors)),
      version_(detect_version(block(tensors_, 0).inside("att"))),
      width_(block(tensors_, 0)["ln0.weight"].size()) {
  while (block(tensors_, layers_).has("ln1.weight")) ++layers_;
}

State Model::initial_state() const {
  const Vector zeros(layers_ * width_);
  State state{{"state.att_shift", zeros}, {"state.ffn_shift", zeros}};
  if (version_ == Version::V4) {
    state["state.num"] = state["state.den"] = zeros;
    state["state.max"] = Vector(zeros.size(), kLogOfNothing);
  } else {
    const char* by_head = version_ == Version::V7   ? "att.r_k"
                          : version_ == Version::V6 ? "att.time_faaaa"
                                                    : "att.time_decay";
    const std::size_t head_size = width_ / block(tensors_, 0).tensor(by_head).shape[0];
    state["state.wkv"] = Vector(zeros.size() * head_size);
  }
  return state;
}

Vector Model::step(State& state, int token) const {
  const Scope top(tensors_, "");
  const Tensor& table = top.tensor("emb.weight");
  if (token < 0 || token >= table.shape[0]) {
    throw std::out_of_range("token " + std::to_string(token) + " is not in the vocabulary");
  }
  const double* embedding = &table.values[token * width_];
  Vector x = layer_norm(top, "blocks.0.ln0", Vector(embedding, embedding + width_));
  Vector v_first;
  for (std::size_t layer = 0; layer < layers_; ++layer) {
    const Scope weights = block(tensors_, layer);
    const auto memory = [&](const char* name) {
      Vector& all = state.at(name);
      const std::size_t size = all.size() / layers_;
      return std::span(all).subspan(layer * size, size);
    };
    const auto time_mix = [&](const Scope& att, const Vector& u, const Vector& p) {
      switch (version_) {
        case Version::V4:
          return time_mix_v4(att, u, p,
                             {memory("state.num"), memory("state.den"), memory("state.max")});
        case Version::V6: return time_mix_v6(att, u, p, memory("state.wkv"));
        case Version::V7: return time_mix_v7(att, u, p, memory("state.wkv"), v_first);
        default: return time_mix_v5(att, u, p, memory("state.wkv"));
      }
    };
    Vector u = layer_norm(weights, "ln1", x);
    x = add(x, time_mix(weights.inside("att"), u, shift(memory("state.att_shift"), u)));
    u = layer_norm(weights, "ln2", x);
    x = add(x,
            channel_mix(version_, weights.inside("ffn"), u, shift(memory("state.ffn_shift"), u)));
  }
  return top.linear("head", layer_norm(top, "ln_out", x));
}

}  // namespace godwit::reference
