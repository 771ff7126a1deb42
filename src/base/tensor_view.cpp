#include "base/tensor_view.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include <fmt/format.h>

namespace godwit {
namespace {

template <class T>
float load(const std::byte* data, std::int64_t index) {
  T value{};
  std::memcpy(&value, data + index * static_cast<std::int64_t>(sizeof(T)), sizeof(T));
  if constexpr (std::is_integral_v<T>) {
    return static_cast<float>(value);
  } else {
    return to_float(value);
  }
}

template <class T>
void read_run(const std::byte* data, std::int64_t start, std::int64_t stride, std::int64_t count,
              float* out) {
  if (stride == 1) {  // A separate loop, so that it vectorises.
    for (std::int64_t i = 0; i < count; ++i) out[i] = load<T>(data, start + i);
  } else {
    for (std::int64_t i = 0; i < count; ++i) out[i] = load<T>(data, start + i * stride);
  }
}

/// Reads whole rows of a column-major matrix in tiles, so that each cache line is fetched once.
template <class T>
void read_tiled(const TensorView& view, std::int64_t first_row, std::int64_t rows, float* out) {
  constexpr std::int64_t kTile = 16;
  const std::int64_t columns = view.shape[1];
  for (std::int64_t column = 0; column < columns; column += kTile) {
    for (std::int64_t row = 0; row < rows; ++row) {
      read_run<T>(view.bytes.span.data(), first_row + row + column * view.strides[1],
                  view.strides[1], std::min(kTile, columns - column), out + row * columns + column);
    }
  }
}

template <class T>
void read_as(const TensorView& view, std::int64_t first, std::span<float> out) {
  const auto total = static_cast<std::int64_t>(out.size());
  const std::int64_t columns = view.shape.empty() ? 1 : view.shape.back();
  const std::int64_t stride = view.shape.empty() ? 1 : view.strides.back();
  if (view.shape.size() == 2 && view.strides[0] == 1 && first % columns == 0 &&
      total % columns == 0) {
    read_tiled<T>(view, first / columns, total / columns, out.data());
    return;
  }
  for (std::int64_t done = 0; done < total;) {
    std::int64_t start = 0;
    std::int64_t index = first + done;
    const std::int64_t count = std::min(total - done, columns - index % columns);
    for (std::size_t axis = view.shape.size(); axis-- > 0; index /= view.shape[axis]) {
      start += index % view.shape[axis] * view.strides[axis];
    }
    read_run<T>(view.bytes.span.data(), start, stride, count, out.data() + done);
    done += count;
  }
}

}  // namespace

std::int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1},
                      std::multiplies<>());
  return strides;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

TensorView TensorView::contiguous(DType dtype, Shape shape, Bytes bytes) {
  Shape strides = contiguous_strides(shape);
  return {dtype, std::move(shape), std::move(strides), std::move(bytes)};
}

TensorView TensorView::transposed() const {
  TensorView result = *this;
  std::iter_swap(result.shape.rbegin(), result.shape.rbegin() + 1);
  std::iter_swap(result.strides.rbegin(), result.strides.rbegin() + 1);
  return result;
}

TensorView TensorView::corner(std::int64_t rows, std::int64_t columns) const {
  return {dtype, {std::min(rows, shape[0]), std::min(columns, shape[1])}, strides, bytes};
}

void TensorView::read(std::int64_t first, std::span<float> out) const {
  if (out.empty()) return;
  switch (dtype) {
    case DType::F32: read_as<float>(*this, first, out); break;
    case DType::F16: read_as<Half>(*this, first, out); break;
    case DType::BF16: read_as<BFloat16>(*this, first, out); break;
    case DType::I32: read_as<std::int32_t>(*this, first, out); break;
    case DType::U8: read_as<std::uint8_t>(*this, first, out); break;
  }
}

std::vector<float> TensorView::to_floats() const {
  std::vector<float> values(static_cast<std::size_t>(element_count(shape)));
  read(0, values);
  return values;
}

}  // namespace godwit
