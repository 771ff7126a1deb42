#include "backend/cuda/kernels/common.cuh"

// GEMV for a few rows of mostly zeros. A block owns 64 bytes of every row of the matrix, so no sum
// crosses blocks. Each warp lists the inputs in its stretch that are non-zero in any row, and then
// gathers their weights. blockIdx.y counts passes over the rows.

namespace godwit::cuda {
namespace {

constexpr int kParts = 4;  // The threads that share one input's weights.

/// The 16 bytes that a thread loads at once.
template <class T>
union Chunk {
  static constexpr int kSize = sizeof(uint4) / sizeof(T);

  uint4 bits;
  T values[kSize];

  __device__ explicit Chunk(uint4 loaded = {}) : bits(loaded) {}
  __device__ float operator[](int i) const { return static_cast<float>(values[i]); }
};

/// A thread's share of one input's weights.
template <class T>
struct PlainWeights {
  static constexpr int kSize = Chunk<T>::kSize;
  uint4 bits;

  __device__ void load(const Matrix& matrix, int input, int column) {
    bits = stream_load(at<T>(matrix.rows, input, column));
  }
  [[nodiscard]] __device__ Chunk<T> values(const Matrix& /*matrix*/) const {
    return Chunk<T>(bits);
  }
};

constexpr int warps_for(int rows) { return rows <= 2 ? 32 : 16; }

template <class T, class Weights, int kRows, int kWarps>
__global__ void __launch_bounds__(kWarps* kWarp)
    sparse_gemv_kernel(const std::int32_t* live_rows, const MatMulArgs matmul) {
  constexpr int kSize = Weights::kSize;
  constexpr int kColumns = kParts * kSize;
  constexpr int kLaneInputs = Chunk<T>::kSize;
  constexpr int kStretch = kWarp * kLaneInputs;
  constexpr int kAtOnce = kWarp / kParts;
  constexpr int kInFlight = kRows <= 2 ? 5 : 8;
  __shared__ std::uint8_t lists[kWarps][kStretch];
  __shared__ float partial[kWarps][kRows][kColumns];

  pdl_wait_and_launch();
  const int first_row = blockIdx.y * kRows;
  const int rows = min(kRows, *live_rows - first_row);
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int inputs = matmul.in.stride;
  const T* in = at<T>(matmul.in, first_row);
  const int first_column = blockIdx.x * kColumns + lane % kParts * kSize;

  float sums[kRows][kSize] = {};
  for (int first = warp * kStretch; first < inputs; first += kWarps * kStretch) {
    unsigned active = 0;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int input = first + lane * kLaneInputs;
      if (row >= rows || input >= inputs) continue;
      const Chunk<T> x(*reinterpret_cast<const uint4*>(in + row * inputs + input));
#pragma unroll
      for (int i = 0; i < kLaneInputs; ++i) active |= static_cast<unsigned>(x[i] != 0) << i;
    }
    int count = 0;
#pragma unroll
    for (int i = 0; i < kLaneInputs; ++i) {
      const bool mine = (active >> i & 1) != 0;
      const unsigned all = __ballot_sync(kAllLanes, mine);
      if (mine) lists[warp][count + __popc(all & ((1U << lane) - 1))] = lane * kLaneInputs + i;
      count += __popc(all);
    }
    __syncwarp();

    for (int next = lane / kParts; next < count; next += kAtOnce * kInFlight) {
      int input[kInFlight];
      Weights loaded[kInFlight];
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        input[n] = next + n * kAtOnce < count ? first + lists[warp][next + n * kAtOnce] : -1;
        if (input[n] >= 0) loaded[n].load(matmul.matrix, input[n], first_column);
      }
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        if (input[n] < 0) continue;
        const auto w = loaded[n].values(matmul.matrix);
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          const float x = row < rows ? static_cast<float>(in[row * inputs + input[n]]) : 0;
#pragma unroll
          for (int i = 0; i < kSize; ++i) sums[row][i] += x * w[i];
        }
      }
    }
    __syncwarp();
  }

#pragma unroll
  for (int row = 0; row < kRows; ++row) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      float sum = sums[row][i];
      for (int distance = kParts; distance < kWarp; distance *= 2)
        sum += __shfl_xor_sync(kAllLanes, sum, distance);
      if (lane < kParts) partial[warp][row][lane * kSize + i] = sum;
    }
  }
  __syncthreads();
  const int row = threadIdx.x / kColumns;
  const int column = threadIdx.x % kColumns;
  if (row >= rows) return;
  float sum = 0;
  for (int w = 0; w < kWarps; ++w) sum += partial[w][row][column];
  finish_output(matmul, first_row + row, blockIdx.x * kColumns + column, sum);
}

template <class T, class Weights, int kRows = 1>
void launch_sparse(Queue queue, int rows, const std::int32_t* live_rows, const MatMulArgs& matmul) {
  if constexpr (kRows < kSparseRows) {
    if (rows > kRows) return launch_sparse<T, Weights, 2 * kRows>(queue, rows, live_rows, matmul);
  }
  const dim3 grid(ceil_div(matmul.out.width, kParts * Weights::kSize), ceil_div(rows, kRows));
  launch(queue, sparse_gemv_kernel<T, Weights, kRows, warps_for(kRows)>, grid,
         warps_for(kRows) * kWarp, live_rows, matmul);
}

}  // namespace

void sparse_gemv(Queue queue, int rows, const std::int32_t* live_rows, const MatMulArgs& matmul) {
  auto* run = matmul.in.half ? launch_sparse<__half, PlainWeights<__half>>
                             : launch_sparse<float, PlainWeights<float>>;
  run(queue, rows, live_rows, matmul);
}

}  // namespace godwit::cuda
