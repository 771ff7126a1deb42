#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/common.cuh"

// Products of few rows, whose speed is that of reading the weights. One launch takes several
// matrices. blockIdx.y counts passes over the rows.

namespace godwit::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kTileOutputs = 16;  // The shape of the tensor-core instruction.
constexpr int kTileRows = 8;
constexpr int kStep = 32;  // The inputs that a warp covers with one load in each thread.
constexpr int kStepsInFlight = 4;

static_assert(kPadding % kStep == 0 && kPadding % kTileOutputs == 0);

struct Group {
  static constexpr int kMost = 8;

  int rows = 0;
  int count = 0;
  int first_block[kMost + 1] = {};
  int splits[kMost] = {};  ///< How many warps share a tile's inputs.
  ProductArgs products[kMost];

  [[nodiscard]] __device__ int find(int block) const {
    int index = 0;
    while (block >= first_block[index + 1]) ++index;
    return index;
  }
};

/// sums += A B, for 16 × 8 weights and 8 × 8 inputs.
__device__ void multiply_tile(Quad& sums, unsigned upper, unsigned lower, unsigned inputs) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper), "r"(lower), "r"(inputs));
}

/// A sum does not care in which order its inputs come, as long as weights and rows agree. So each
/// thread loads 16 consecutive bytes of both, and feeds them to the tensor cores as they are.
template <int kRowTiles>
__global__ void __launch_bounds__(kWarps* kWarp) half_kernel(const __grid_constant__ Group group) {
  constexpr int kRows = kRowTiles * kTileRows;
  __shared__ float partial[kWarps][kRows][kTileOutputs + 4];

  const int index = group.find(blockIdx.x);
  const ProductArgs& product = group.products[index];
  const int splits = group.splits[index];
  const int block_outputs = kWarps / splits * kTileOutputs;
  const int first_output = (blockIdx.x - group.first_block[index]) * block_outputs;
  const int first_row = blockIdx.y * kRows;
  const int rows = min(kRows, group.rows - first_row);

  const int warp = threadIdx.x / kWarp;
  const int line = threadIdx.x % kWarp / 4;  // The output, and the row, that this thread loads.
  const int part = threadIdx.x % 4;
  const int output = first_output + warp / splits * kTileOutputs;
  const int inputs = output < product.out.width ? product.matrix.stride : 0;
  const __half* weights = at<__half>(product.matrix, output + line, part * 8);
  const __half* in = at<__half>(product.in, first_row + line, part * 8);

  uint4 upper[kStepsInFlight];
  uint4 lower[kStepsInFlight];
  const auto load_weights = [&](int first) {
#pragma unroll
    for (int step = 0; step < kStepsInFlight; ++step) {
      const int input = first + step * kStep;
      upper[step] = input < inputs ? stream_load(weights + input) : uint4{};
      lower[step] = input < inputs ? stream_load(weights + input + 8 * inputs) : uint4{};
    }
  };

  Quad sums[kRowTiles] = {};
  int first = warp % splits * kStepsInFlight * kStep;
  load_weights(first);
  await_inputs();
  while (first < inputs) {
#pragma unroll
    for (int tile = 0; tile < kRowTiles; ++tile) {
      uint4 x[kStepsInFlight];
#pragma unroll
      for (int step = 0; step < kStepsInFlight; ++step) {
        const int input = first + step * kStep;
        const bool present = input < inputs && tile * kTileRows + line < rows;
        x[step] = present ? *reinterpret_cast<const uint4*>(in + tile * kTileRows * inputs + input)
                          : uint4{};
      }
#pragma unroll
      for (int step = 0; step < kStepsInFlight; ++step) {
        multiply_tile(sums[tile], upper[step].x, lower[step].x, x[step].x);
        multiply_tile(sums[tile], upper[step].y, lower[step].y, x[step].y);
        multiply_tile(sums[tile], upper[step].z, lower[step].z, x[step].z);
        multiply_tile(sums[tile], upper[step].w, lower[step].w, x[step].w);
      }
    }
    first += splits * kStepsInFlight * kStep;
    load_weights(first);
  }

#pragma unroll
  for (int tile = 0; tile < kRowTiles; ++tile) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      partial[warp][tile * kTileRows + part * 2 + i % 2][line + i / 2 * 8] = sums[tile][i];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < rows * block_outputs; i += blockDim.x) {
    const int row = i / block_outputs;
    const int column = i % block_outputs;
    float sum = 0;
    for (int split = 0; split < splits; ++split) {
      sum += partial[column / kTileOutputs * splits + split][row][column % kTileOutputs];
    }
    finish_output(product, first_row + row, first_output + column, sum);
  }
}

/// A warp for each output.
__global__ void __launch_bounds__(kWarps* kWarp) float_kernel(const __grid_constant__ Group group) {
  await_inputs();
  const int index = group.find(blockIdx.x);
  const ProductArgs& product = group.products[index];
  const int output = (blockIdx.x - group.first_block[index]) * kWarps + threadIdx.x / kWarp;
  const int first_row = blockIdx.y * kDenseFloatRows;
  const int rows = min(kDenseFloatRows, group.rows - first_row);
  const int lane = threadIdx.x % kWarp;

  float sums[kDenseFloatRows] = {};
#pragma unroll 4
  for (int input = lane * 4; input < product.matrix.stride; input += kWarp * 4) {
    const Quad weights = load<4>(at<float>(product.matrix, output, input));
#pragma unroll
    for (int row = 0; row < kDenseFloatRows; ++row) {
      if (row >= rows) break;
      const Quad x = load<4>(at<float>(product.in, first_row + row, input));
      for (int i = 0; i < 4; ++i) sums[row] += weights[i] * x[i];
    }
  }
  float own = 0;
#pragma unroll
  for (int row = 0; row < kDenseFloatRows; ++row) {
    const float sum = warp_sum(sums[row]);
    if (lane == row) own = sum;
  }
  if (lane < rows) finish_output(product, first_row + lane, output, own);
}

void launch_group(Queue queue, const Group& group, bool half) {
  const auto run = [&](auto kernel, int pass_rows) {
    launch(queue, kernel, dim3(group.first_block[group.count], ceil_div(group.rows, pass_rows)),
           kWarps * kWarp, group);
  };
  if (!half) return run(float_kernel, kDenseFloatRows);
  if (group.rows <= kTileRows) return run(half_kernel<1>, kTileRows);
  if (group.rows <= 2 * kTileRows) return run(half_kernel<2>, 2 * kTileRows);
  run(half_kernel<kDenseHalfRows / kTileRows>, kDenseHalfRows);
}

}  // namespace

void dense_products(Queue queue, int rows, std::span<const ProductArgs> products) {
  for (const bool half : {true, false}) {
    Group group{.rows = rows};
    for (const ProductArgs& product : products) {
      if (product.matrix.half != half) continue;
      if (group.count == Group::kMost) {
        launch_group(queue, group, half);
        group = {.rows = rows};
      }
      const auto turns =
          static_cast<unsigned>(ceil_div(product.matrix.stride, kStepsInFlight * kStep));
      const int splits = std::min<int>(kWarps, std::bit_ceil(turns));
      const int block_outputs = half ? kWarps / splits * kTileOutputs : kWarps;
      const int n = group.count++;
      group.products[n] = product;
      group.splits[n] = splits;
      group.first_block[n + 1] = group.first_block[n] + ceil_div(product.out.width, block_outputs);
    }
    launch_group(queue, group, half);
  }
}

}  // namespace godwit::cuda
