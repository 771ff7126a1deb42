#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "formats/tensor_file.hpp"
#include "support/files.hpp"
#include "support/sources.hpp"

namespace godwit::test {

/// The content of a file in tests/formats/data.
inline std::string sample(std::string_view name) {
  return read_file(source_path("tests/formats/data") / name);
}

/// The content of a file in tests/data/containers.
inline std::string container_sample(std::string_view name) {
  return read_file(source_path("tests/data/containers") / name);
}

inline TensorFile open_content(std::string_view content) {
  return open_tensor_file(source_of(content));
}

inline void expect_tensor(const TensorFile& file, std::string_view name, DType dtype,
                          const Shape& shape, const std::vector<float>& values) {
  SCOPED_TRACE(name);
  const TensorView view = file.view(name);
  EXPECT_EQ(view.dtype, dtype);
  EXPECT_EQ(view.shape, shape);
  EXPECT_EQ(view.to_floats(), values);
}

/// The tensors of weights.pth, which several samples share.
inline void expect_weights(const TensorFile& file) {
  EXPECT_EQ(file.tensors.size(), 4);
  expect_tensor(file, "bf16", DType::BF16, {2, 3}, {0, 1, 2, 3, 4, 5});
  expect_tensor(file, "f16", DType::F16, {5}, {0, 1, 2, 3, 4});
  expect_tensor(file, "f32", DType::F32, {1, 2, 2}, {0, 1, 2, 3});
  expect_tensor(file, "i32", DType::I32, {3}, {0, 1, 2});
}

}  // namespace godwit::test
