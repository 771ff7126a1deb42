#include "backend/cuda/kernels/dequantise.cuh"
#include "backend/cuda/kernels/quantised.hpp"

namespace godwit::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kRowsOfThread = 4;

__global__ void __launch_bounds__(kThreads)
    dequantise_kernel(const Matrix matrix, Window window, Rows out) {
  const int column = (blockIdx.y * kThreads + threadIdx.x) * kRun;
  const int row = blockIdx.x * kRowsOfThread;
  Floats<kRun> values[kRowsOfThread];
  if (column < window.columns) {
#pragma unroll
    for (int n = 0; n < kRowsOfThread; ++n)
      values[n] = load_any(matrix, window.first_row + row + n, window.first_column + column);
  }
  pdl_wait();
  if (column >= window.columns) return;
#pragma unroll
  for (int n = 0; n < kRowsOfThread; ++n) {
    // A row's padding need not decode to zeros.
    store(out, row + n, column, column < out.width ? values[n] : Floats<kRun>{});
  }
}

}  // namespace

void dequantise(Queue queue, const Matrix& matrix, const Window& window, Rows out) {
  launch(queue, dequantise_kernel,
         dim3(window.rows / kRowsOfThread, ceil_div(window.columns, kThreads * kRun)), kThreads,
         matrix, window, out);
}

}  // namespace godwit::cuda
