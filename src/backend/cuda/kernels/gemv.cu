#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/mma.cuh"

// GEMV for a few rows, bound by reading the weights. One launch takes several matrices. blockIdx.y
// counts passes over the rows.

namespace godwit::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kTileRows = 8;
constexpr int kRun = 8;    // The values of one load.
constexpr int kStep = 32;  // The inputs that a warp covers with one load per thread.
constexpr int kStepsInFlight = 4;

static_assert(kPadding % kStep == 0 && kPadding % kTileOutputs == 0);

struct Group {
  static constexpr int kMost = 8;

  int rows = 0;
  int count = 0;
  int first_block[kMost + 1] = {};
  int splits[kMost] = {};  ///< Split-K: the warps that share a tile.
  MatMulArgs matmuls[kMost];

  [[nodiscard]] __device__ int find(int block) const {
    int index = 0;
    while (block >= first_block[index + 1]) ++index;
    return index;
  }
};

/// A thread's weights for one iteration: kStepsInFlight runs for each of two outputs, 8 apart.
struct HalfWeights {
  uint4 runs[2][kStepsInFlight];

  /// A run's first input, relative to the iteration.
  __device__ static int input_of(int part, int step) { return step * kStep + part * kRun; }

  __device__ void load(const Matrix& matrix, int output, int first, int part, int inputs) {
#pragma unroll
    for (int n = 0; n < 2 * kStepsInFlight; ++n) {
      const int input = first + input_of(part, n / 2);
      runs[n % 2][n / 2] = input < inputs
                               ? stream_load(at<__half>(matrix.rows, output + n % 2 * 8, input))
                               : uint4{};
    }
  }

  [[nodiscard]] __device__ uint4 halves(const Matrix& /*matrix*/, int half, int step) const {
    return runs[half][step];
  }
};

/// The order of K does not matter, provided that weights and inputs agree. So each thread loads 16
/// consecutive bytes of both and feeds them to the MMA without rearranging them.
template <class Weights, int kRowTiles>
__global__ void __launch_bounds__(kWarps* kWarp)
    half_gemv_kernel(const __grid_constant__ Group group) {
  constexpr int kRows = kRowTiles * kTileRows;
  __shared__ float partial[kWarps][kRows][kTileOutputs + 4];

  const int index = group.find(blockIdx.x);
  const MatMulArgs& matmul = group.matmuls[index];
  const int splits = group.splits[index];
  const int block_outputs = kWarps / splits * kTileOutputs;
  const int first_output = (blockIdx.x - group.first_block[index]) * block_outputs;
  const int first_row = blockIdx.y * kRows;
  const int rows = min(kRows, group.rows - first_row);

  const int warp = threadIdx.x / kWarp;
  const int line = threadIdx.x % kWarp / 4;  // The output, and the row, that this thread loads.
  const int part = threadIdx.x % 4;
  const int output = first_output + warp / splits * kTileOutputs;
  const Matrix matrix = matmul.matrix;
  const int inputs = output < matmul.out.width ? matrix.rows.stride : 0;
  const __half* in = at<__half>(matmul.in, first_row + line);

  Quad sums[kRowTiles] = {};
  Weights weights;
  int first = warp % splits * kStepsInFlight * kStep;
  weights.load(matrix, output + line, first, part, inputs);
  pdl_wait_and_launch();
  while (first < inputs) {
    uint4 x[kStepsInFlight][kRowTiles];
#pragma unroll
    for (int n = 0; n < kStepsInFlight * kRowTiles; ++n) {
      const int row = n % kRowTiles * kTileRows;
      const int input = first + Weights::input_of(part, n / kRowTiles);
      const bool present = input < inputs && row + line < rows;
      x[n / kRowTiles][n % kRowTiles] =
          present ? *reinterpret_cast<const uint4*>(in + row * inputs + input) : uint4{};
    }
#pragma unroll
    for (int step = 0; step < kStepsInFlight; ++step) {
      const uint4 upper = weights.halves(matrix, 0, step);
      const uint4 lower = weights.halves(matrix, 1, step);
#pragma unroll
      for (int tile = 0; tile < kRowTiles; ++tile) {
        multiply_add_shallow(sums[tile], {upper.x, lower.x}, x[step][tile].x);
        multiply_add_shallow(sums[tile], {upper.y, lower.y}, x[step][tile].y);
        multiply_add_shallow(sums[tile], {upper.z, lower.z}, x[step][tile].z);
        multiply_add_shallow(sums[tile], {upper.w, lower.w}, x[step][tile].w);
      }
    }
    first += splits * kStepsInFlight * kStep;
    weights.load(matrix, output + line, first, part, inputs);
  }

#pragma unroll
  for (int tile = 0; tile < kRowTiles; ++tile) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      partial[warp][tile * kTileRows + part * 2 + i % 2][line + i / 2 * 8] = sums[tile][i];
  }
  __syncthreads();
  const int parts = matmul.in.parts;
  for (int i = threadIdx.x; i < rows / parts * block_outputs; i += blockDim.x) {
    const int row = i / block_outputs * parts;
    const int column = i % block_outputs;
    float sum = 0;
    for (int line = row; line < row + parts; ++line) {
      for (int split = 0; split < splits; ++split)
        sum += partial[column / kTileOutputs * splits + split][line][column % kTileOutputs];
    }
    finish_output(matmul, (first_row + row) / parts, first_output + column, sum);
  }
}

/// For fp32 rows: a warp for each output.
__global__ void __launch_bounds__(kWarps* kWarp)
    float_gemv_kernel(const __grid_constant__ Group group) {
  pdl_wait_and_launch();
  const int index = group.find(blockIdx.x);
  const MatMulArgs& matmul = group.matmuls[index];
  const int output = (blockIdx.x - group.first_block[index]) * kWarps + threadIdx.x / kWarp;
  const int first_row = blockIdx.y * kDenseFloatRows;
  const int rows = min(kDenseFloatRows, group.rows - first_row);
  const int lane = threadIdx.x % kWarp;

  float sums[kDenseFloatRows] = {};
  for (int input = lane * kRun; input < matmul.in.stride; input += kWarp * kRun) {
    const Floats<kRun> weights = load<kRun>(matmul.matrix.rows, output, input);
#pragma unroll
    for (int row = 0; row < kDenseFloatRows; ++row) {
      if (row >= rows) break;
      const Floats<kRun> x = load<kRun>(at<float>(matmul.in, first_row + row, input));
      for (int i = 0; i < kRun; ++i) sums[row] += weights[i] * x[i];
    }
  }
  float own = 0;
#pragma unroll
  for (int row = 0; row < kDenseFloatRows; ++row) {
    const float sum = warp_sum(sums[row]);
    if (lane == row) own = sum;
  }
  if (lane < rows) finish_output(matmul, first_row + lane, output, own);
}

using Kernel = void (*)(Group);

template <class Weights>
Kernel half_kernel_for(int rows) {
  if (rows <= kTileRows) return half_gemv_kernel<Weights, 1>;
  return rows <= 2 * kTileRows ? half_gemv_kernel<Weights, 2>
                               : half_gemv_kernel<Weights, kDenseHalfRows / kTileRows>;
}

Kernel kernel_for(const MatMulArgs& matmul, int rows) {
  return matmul.in.half ? half_kernel_for<HalfWeights>(rows) : float_gemv_kernel;
}

void add(Group& group, const MatMulArgs& matmul) {
  const auto turns = static_cast<unsigned>(ceil_div(matmul.in.stride, kStepsInFlight * kStep));
  const int splits = std::min<int>(kWarps, std::bit_ceil(turns));
  const int block_outputs = matmul.in.half ? kWarps / splits * kTileOutputs : kWarps;
  const int n = group.count++;
  group.matmuls[n] = matmul;
  group.splits[n] = splits;
  group.first_block[n + 1] = group.first_block[n] + ceil_div(matmul.out.width, block_outputs);
}

}  // namespace

void dense_gemv(Queue queue, int rows, std::span<const MatMulArgs> matmuls) {
  // Consecutive matmuls that take the same kernel share a launch.
  while (!matmuls.empty()) {
    const Kernel kernel = kernel_for(matmuls.front(), rows);
    const int pass_rows = matmuls.front().in.half ? kDenseHalfRows : kDenseFloatRows;
    Group group{.rows = rows};
    for (; !matmuls.empty() && group.count < Group::kMost &&
           kernel_for(matmuls.front(), rows) == kernel;
         matmuls = matmuls.subspan(1)) {
      add(group, matmuls.front());
    }
    launch(queue, kernel, dim3(group.first_block[group.count], ceil_div(rows, pass_rows)),
           kWarps * kWarp, group);
  }
}

}  // namespace godwit::cuda
