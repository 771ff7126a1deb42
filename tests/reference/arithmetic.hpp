#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "reference/tensors.hpp"

namespace godwit::reference {

using Vector = std::vector<double>;

inline double exponential(double x) { return std::exp(x); }
inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double silu(double x) { return x * sigmoid(x); }
inline double hyperbolic_tangent(double x) { return std::tanh(x); }
inline double squared_relu(double x) { return x > 0 ? x * x : 0; }

Vector each(double (*function)(double), Vector x);
Vector add(Vector a, const Vector& b);
Vector multiply(Vector a, const Vector& b);
Vector mix(Vector a, const Vector& b, const Vector& share_of_b);

/// The product with a `*.weight` matrix, which is stored [out, in].
Vector linear(const Tensor& matrix, const Vector& x);

/// The product with a low-rank factor, which is stored [in, out].
Vector project(std::span<const double> x, std::span<const double> factor);

/// Brings each run of `size` values to mean 0 and variance 1.
Vector standardise(Vector x, std::size_t size, double epsilon);

/// Brings each run of `size` values to length 1, unless it is shorter than `floor`.
Vector unit_length(Vector x, std::size_t size, double floor);

}  // namespace godwit::reference
