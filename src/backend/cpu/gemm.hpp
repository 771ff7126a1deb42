#pragma once

#include <memory>
#include <vector>

#include "backend/cpu/kernels.hpp"

namespace godwit::cpu {

/// An fp32 GEMM on the calling thread, for matrices that are not a model's weights.
class Gemm {
 public:
  /// Element (row, column) is `data[row * row_stride + column * column_stride]`.
  struct Operand {
    const float* data = nullptr;
    std::ptrdiff_t row_stride = 0;
    std::ptrdiff_t column_stride = 1;
  };

  Gemm();

  /// out += a · b, where `a` is [rows, depth] and `b` is [depth, columns]. The rows of `out` must
  /// have room for a multiple of kPanel columns.
  void add(Operand a, Operand b, Rows out, int rows, int depth, int columns);

 private:
  const Kernels& kernels_;
  std::shared_ptr<std::byte> workspace_;
  std::vector<float> panels_;
  std::vector<float> gathered_;
  std::vector<std::byte> staged_;
};

}  // namespace godwit::cpu
