#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "reference/tensors.hpp"
#include "reference/version.hpp"

namespace godwit::reference {

/// All that a sequence remembers, for L layers of width C with H heads: "state.att_shift" and
/// "state.ffn_shift" [L, C], then "state.wkv" [L, H, key, value], or for RWKV-4 "state.num",
/// "state.den" and "state.max" [L, C].
using State = std::map<std::string, std::vector<double>>;

/// RWKV as its formulas read: double precision, one token at a time, nothing fused.
/// A missing tensor or a token outside the vocabulary throws std::out_of_range.
class Model {
 public:
  explicit Model(Tensors tensors);

  Version version() const { return version_; }
  State initial_state() const;

  /// Advances `state` by one token and returns the logits of the next.
  std::vector<double> step(State& state, int token) const;

 private:
  Tensors tensors_;
  Version version_;
  std::size_t width_;
  std::size_t layers_ = 0;
};

}  // namespace godwit::reference
