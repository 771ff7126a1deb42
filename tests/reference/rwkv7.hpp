#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "reference/tensors.hpp"

namespace godwit::reference {

/// All that a sequence remembers, for L layers of width C with H heads.
struct State {
  std::vector<double> att_shift;  ///< [L, C]
  std::vector<double> ffn_shift;  ///< [L, C]
  std::vector<double> wkv;        ///< [L, H, key, value]
};

/// RWKV-7 as its formulas read: double precision, one token at a time, nothing fused.
/// A missing tensor or a token outside the vocabulary throws std::out_of_range.
class Rwkv7 {
 public:
  explicit Rwkv7(Tensors tensors);

  State initial_state() const;

  /// Advances `state` by one token and returns the logits of the next.
  std::vector<double> step(State& state, int token) const;

 private:
  using Vector = std::vector<double>;

  const Tensor& tensor(const std::string& name) const;
  Vector layer_norm(const std::string& name, const Vector& x) const;

  /// `u` is this token's normalised input and `p` the previous token's. Layer 0 sets `v_first`,
  /// and the other layers read it.
  Vector time_mix(std::size_t layer, const Vector& u, const Vector& p, Vector& v_first,
                  Vector& wkv) const;
  Vector channel_mix(std::size_t layer, const Vector& u, const Vector& p) const;

  Tensors tensors_;
  std::size_t vocab_;
  std::size_t width_;
  std::size_t head_size_;
  std::size_t layers_ = 0;
};

}  // namespace godwit::reference
