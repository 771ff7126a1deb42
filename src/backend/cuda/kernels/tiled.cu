#include <mma.h>

#include "backend/cuda/kernels/packed.cuh"
#include "backend/cuda/kernels/packed.hpp"

// The product of many fp16 rows with a packed matrix, which cuBLASLt cannot read. A block widens
// one tile of the matrix at a time into shared memory, while the next is loading.

namespace godwit::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kThreads = 128;
constexpr int kRows = 128;
constexpr int kSide = 64;  // Of a tile of the matrix: each thread has one strip of it.
constexpr int kPitch = kSide + 8;
constexpr int kFragment = 16;
constexpr int kWarpRows = kRows * kWarp / kThreads;

/// With kByInput, the matrix has a row for each input.
template <Unpack kUnpack, bool kByInput>
__global__ void __launch_bounds__(kThreads) tiled_kernel(int rows, const ProductArgs product) {
  constexpr int kLoads = kRows * kSide / kRun / kThreads;
  constexpr int kSumPitch = kSide + 4;
  __shared__ union alignas(32) {
    struct {
      __half in[kRows][kPitch];
      __half weights[kSide][kPitch];
    } tiles;
    float sums[kRows][kSumPitch];
  } shared;

  await_inputs();
  const PackedFormat& format = product.matrix.format;
  const int first_row = blockIdx.x * kRows;
  const int first_output = blockIdx.y * kSide;
  const int inputs = product.in.stride;
  const int warp_row = threadIdx.x / kWarp * kWarpRows;
  const int strip_row = threadIdx.x / 2;
  const int strip_column = threadIdx.x % 2 * kStrip;
  const int in_row = threadIdx.x / (kSide / kRun);
  const int in_column = threadIdx.x % (kSide / kRun) * kRun;

  Run strip[kRunsPerStrip];
  uint4 in[kLoads];
  const auto fetch_tiles = [&](int first) {
    const int input = first + (kByInput ? strip_row : strip_column);
    const int output = first_output + (kByInput ? strip_column : strip_row);
    for (Run& run : strip) run = {};
    if (input < inputs && output < product.out.width) {
      load_strip<kUnpack>(format, packed_row(product.matrix, kByInput ? input : output),
                          kByInput ? output : input, strip);
    }
#pragma unroll
    for (int n = 0; n < kLoads; ++n) {
      const int row = first_row + in_row + n * (kRows / kLoads);
      const bool present = row < rows && first + in_column < inputs;
      in[n] = present
                  ? *reinterpret_cast<const uint4*>(at<__half>(product.in, row, first + in_column))
                  : uint4{};
    }
  };

  using Layout = std::conditional_t<kByInput, wmma::row_major, wmma::col_major>;
  wmma::fragment<wmma::accumulator, kFragment, kFragment, kFragment, float>
      sums[kWarpRows / kFragment][kSide / kFragment];
  for (auto& line : sums) {
    for (auto& fragment : line) wmma::fill_fragment(fragment, 0);
  }

  fetch_tiles(0);
  for (int first = 0; first < inputs; first += kSide) {
#pragma unroll
    for (int n = 0; n < kLoads; ++n)
      *reinterpret_cast<uint4*>(&shared.tiles.in[in_row + n * (kRows / kLoads)][in_column]) = in[n];
#pragma unroll
    for (int n = 0; n < kRunsPerStrip; ++n) {
      *reinterpret_cast<uint4*>(&shared.tiles.weights[strip_row][strip_column + n * kRun]) =
          to_halves(decode<kUnpack>(format, strip[n]));
    }
    __syncthreads();
    fetch_tiles(first + kSide);
#pragma unroll
    for (int k = 0; k < kSide; k += kFragment) {
      wmma::fragment<wmma::matrix_a, kFragment, kFragment, kFragment, __half, wmma::row_major>
          a[kWarpRows / kFragment];
#pragma unroll
      for (int i = 0; i < kWarpRows / kFragment; ++i)
        wmma::load_matrix_sync(a[i], &shared.tiles.in[warp_row + i * kFragment][k], kPitch);
#pragma unroll
      for (int j = 0; j < kSide / kFragment; ++j) {
        wmma::fragment<wmma::matrix_b, kFragment, kFragment, kFragment, __half, Layout> b;
        wmma::load_matrix_sync(b,
                               kByInput ? &shared.tiles.weights[k][j * kFragment]
                                        : &shared.tiles.weights[j * kFragment][k],
                               kPitch);
#pragma unroll
        for (int i = 0; i < kWarpRows / kFragment; ++i)
          wmma::mma_sync(sums[i][j], a[i], b, sums[i][j]);
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kWarpRows / kFragment; ++i) {
#pragma unroll
    for (int j = 0; j < kSide / kFragment; ++j) {
      wmma::store_matrix_sync(&shared.sums[warp_row + i * kFragment][j * kFragment], sums[i][j],
                              kSumPitch, wmma::mem_row_major);
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < min(kRows, rows - first_row) * kSide / 4; i += kThreads) {
    const int row = i / (kSide / 4);
    const int column = i % (kSide / 4) * 4;
    if (first_output + column >= product.out.width) continue;
    Quad values = load<4>(&shared.sums[row][column]);
    const Quad old =
        product.accumulate ? load<4>(product.out, first_row + row, first_output + column) : Quad{};
#pragma unroll
    for (int n = 0; n < 4; ++n) values[n] = old[n] + activate(product.activation, values[n]);
    store(product.out, first_row + row, first_output + column, values);
  }
}

}  // namespace

void tiled_product(Queue queue, int rows, const ProductArgs& product, bool by_input) {
  const auto run = [&](auto kernel) {
    launch(queue, kernel, dim3(ceil_div(rows, kRows), ceil_div(product.out.width, kSide)), kThreads,
           rows, product);
  };
  switch (unpack_for(product.matrix.format)) {
    case Unpack::Bytes:
      return run(by_input ? tiled_kernel<Unpack::Bytes, true> : tiled_kernel<Unpack::Bytes, false>);
    case Unpack::Nibbles:
      return run(by_input ? tiled_kernel<Unpack::Nibbles, true>
                          : tiled_kernel<Unpack::Nibbles, false>);
    case Unpack::Any: return run(tiled_kernel<Unpack::Any, false>);
  }
}

}  // namespace godwit::cuda
