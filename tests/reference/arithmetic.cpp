#include "reference/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace godwit::reference {
namespace {

double dot(const double* a, const double* b, std::size_t size) {
  // The compiler may not reorder one sum, but it can vectorise several.
  constexpr std::size_t kLanes = 8;
  std::array<double, kLanes> sums{};
  std::size_t i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::inner_product(a + i, a + size, b + i, std::accumulate(sums.begin(), sums.end(), 0.0));
}

}  // namespace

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

Vector linear(const Tensor& matrix, const Vector& x) {
  Vector y(matrix.shape[0]);
  for (std::size_t o = 0; o < y.size(); ++o) {
    y[o] = dot(&matrix.values[o * x.size()], x.data(), x.size());
  }
  return y;
}

Vector project(std::span<const double> x, std::span<const double> factor) {
  Vector y(factor.size() / x.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    for (std::size_t o = 0; o < y.size(); ++o) y[o] += x[i] * factor[i * y.size() + o];
  }
  return y;
}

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

Vector unit_length(Vector x, std::size_t size, double floor) {
  for (std::size_t first = 0; first < x.size(); first += size) {
    const std::span run(&x[first], size);
    const double length = std::sqrt(dot(run.data(), run.data(), size));
    for (double& value : run) value /= std::max(length, floor);
  }
  return x;
}

}  // namespace godwit::reference
