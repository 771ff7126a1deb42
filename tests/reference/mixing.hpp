#pragma once

#include <span>
#include <string>
#include <utility>

#include "reference/arithmetic.hpp"
#include "reference/tensors.hpp"
#include "reference/version.hpp"

// The two halves of a layer, for each version. `u` is this token's normalised input and `p` the
// previous token's. A head's matrix in `wkv` is indexed [key, value].

namespace godwit::reference {

/// The tensors whose names start with a prefix, by the rest of their names.
class Scope {
 public:
  Scope(const Tensors& tensors, std::string prefix)
      : tensors_(&tensors), prefix_(std::move(prefix)) {}

  Scope inside(const std::string& name) const { return {*tensors_, prefix_ + name + "."}; }
  bool has(const std::string& name) const { return tensors_->contains(prefix_ + name); }

  /// Throws std::out_of_range if there is none.
  const Tensor& tensor(const std::string& name) const;
  const Vector& operator[](const std::string& name) const { return tensor(name).values; }

  /// The product with the matrix `name`.weight.
  Vector linear(const std::string& name, const Vector& x) const;
  /// Standardises runs of `size` values, then applies `name`.weight and `name`.bias.
  Vector norm(const std::string& name, const Vector& x, std::size_t size, double epsilon) const;

 private:
  const Tensors* tensors_;
  std::string prefix_;
};

/// RWKV-4's memory of each channel: the sums are `num` and `den` times e to the power `max`.
struct Averages {
  std::span<double> num;
  std::span<double> den;
  std::span<double> max;
};

Vector time_mix_v4(const Scope& att, const Vector& u, const Vector& p, const Averages& state);
Vector time_mix_v5(const Scope& att, const Vector& u, const Vector& p, std::span<double> wkv);
Vector time_mix_v6(const Scope& att, const Vector& u, const Vector& p, std::span<double> wkv);
/// Layer 0 finds `v_first` empty and sets it, and the other layers read it.
Vector time_mix_v7(const Scope& att, const Vector& u, const Vector& p, std::span<double> wkv,
                   Vector& v_first);

Vector channel_mix(Version version, const Scope& ffn, const Vector& u, const Vector& p);

}  // namespace godwit::reference
