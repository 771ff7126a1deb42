#include "backend/cpu/gemm.hpp"

#include <algorithm>
#include <cstring>

#include "base/host_memory.hpp"
#include "base/integer.hpp"

namespace godwit::cpu {
namespace {

/// Copies `count` lines of `size` values. `line` and `value` are the strides between them.
void gather_lines(const float* from, std::ptrdiff_t line, std::ptrdiff_t value, int count, int size,
                  float* to, std::ptrdiff_t to_line, std::ptrdiff_t to_value) {
  const bool adjacent = line == 1 && to_line == 1 && count == kPanel;
  for (std::ptrdiff_t i = 0; i < size; ++i) {
    if (adjacent) {
      std::memcpy(to + i * to_value, from + i * value, kPanel * sizeof(float));
      continue;
    }
    for (std::ptrdiff_t n = 0; n < count; ++n)
      to[n * to_line + i * to_value] = from[n * line + i * value];
  }
}

}  // namespace

Gemm::Gemm() : kernels_(select_kernels("")), workspace_(allocate_zeroed(sizeof(Workspace))) {}

void Gemm::add(Operand a, Operand b, Rows out, int rows, int depth, int columns) {
  if (rows == 0 || depth == 0 || columns == 0) return;
  DenseMatrix matrix({.use = WeightUse::Matrix, .rows = columns, .columns = depth});
  const std::ptrdiff_t panel_values = matrix.panel_bytes / std::ptrdiff_t{sizeof(float)};
  panels_.assign(matrix.panels * panel_values, 0);
  matrix.data = reinterpret_cast<std::byte*>(panels_.data());
  for (int first = 0; first < columns; first += kPanel) {
    gather_lines(b.data + first * b.column_stride, b.column_stride, b.row_stride,
                 std::min(kPanel, columns - first), depth, &panels_[first / kPanel * panel_values],
                 1, kPanel);
  }

  constexpr int kBlockRows = 96;
  const DenseKernel& kernel = kernels_.dense(matrix, rows, false);
  staged_.resize((matrix.pieces * kBlockRows + Staged::kSlackRows) * kernel.row_bytes);
  const Staged staged{staged_.data(), kBlockRows * kernel.row_bytes};
  const std::ptrdiff_t pitch = depth + kPanel;
  gathered_.resize(kPanel * pitch);
  for (int first = 0; first < rows; first += kBlockRows) {
    const int block_rows = std::min(kBlockRows, rows - first);
    for (int row = 0; row < block_rows; ++row) {
      if (row % kPanel == 0) {
        gather_lines(a.data + (first + row) * a.row_stride, a.row_stride, a.column_stride,
                     std::min(kPanel, block_rows - row), depth, gathered_.data(), pitch, 1);
      }
      kernel.stage(&gathered_[row % kPanel * pitch], depth,
                   {staged.data + row * kernel.row_bytes, staged.piece_stride});
    }
    kernel.multiply({&matrix,
                     0,
                     matrix.panels,
                     staged,
                     block_rows,
                     {.rows = out.from(first), .accumulate = true}},
                    *reinterpret_cast<Workspace*>(workspace_.get()));
  }
}

}  // namespace godwit::cpu
