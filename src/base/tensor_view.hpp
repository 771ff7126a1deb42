#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/byte_source.hpp"
#include "base/dtype.hpp"

namespace godwit {

/// Sizes or strides, outermost dimension first.
using Shape = std::vector<std::int64_t>;

std::int64_t element_count(const Shape& shape);
Shape contiguous_strides(const Shape& shape);
/// As in "[768, 64]".
std::string to_string(const Shape& shape);

/// A read-only tensor: element (i, j, ...) is number `i * strides[0] + j * strides[1] + ...` of
/// `bytes`. Whoever makes a view guarantees that every element lies within them.
struct TensorView {
  DType dtype = DType::F32;
  Shape shape;
  Shape strides;
  Bytes bytes;

  static TensorView contiguous(DType dtype, Shape shape, Bytes bytes);

  /// The same elements with the last two dimensions swapped.
  [[nodiscard]] TensorView transposed() const;

  /// The top left block of a matrix, of at most so many rows and columns.
  [[nodiscard]] TensorView corner(std::int64_t rows, std::int64_t columns) const;

  /// Widens the elements from number `first` on, counted in row-major order, until `out` is full.
  void read(std::int64_t first, std::span<float> out) const;
  [[nodiscard]] std::vector<float> to_floats() const;
};

}  // namespace godwit
