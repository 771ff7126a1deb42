#pragma once

#include <cuda_pipeline.h>

#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/split_k.cuh"

// GEMV for a few rows of mostly zeros. Blocks along y own 64 outputs each, and blocks along x split
// K. Each warp lists the inputs in its stretch that are non-zero in any row, and gathers their
// weights for the tensor cores.

namespace godwit::cuda::gather {

constexpr int kColumns = HalfTile::kBlocks * kBlockSide;
constexpr int kPiece = HalfTile::kPiece;
constexpr int kPieces = 2;  // 16-byte loads per lane and row.
constexpr int kStretch = kWarp * kPieces * kPiece;
constexpr int kStages = 4;

struct WarpMemory {
  union {
    HalfTile tiles[kStages];  ///< Each with the weights of 16 listed inputs.
    SumLine<kColumns> sums[kSparseRows];
  };
  std::uint16_t list[kStretch];
};

/// A row's inputs in one stretch. They are kept in shared memory, since reads through L1 would
/// queue behind the weight loads.
using Values = std::uint16_t[kStretch + kPiece];

__host__ __device__ constexpr int shared_bytes(int warps, int rows) {
  return warps * static_cast<int>(sizeof(WarpMemory) + rows * sizeof(Values));
}

/// A bit for each half that is not zero.
__device__ inline unsigned nonzero(uint4 halves) {
  const unsigned words[] = {halves.x, halves.y, halves.z, halves.w};
  unsigned mask = 0;
#pragma unroll
  for (int i = 0; i < kPiece; ++i) mask |= ((words[i / 2] >> i % 2 * 16 & 0x7FFF) != 0) << i;
  return mask;
}

/// Called by a whole warp. Returns the length of the list.
__device__ inline int list_inputs(const Rows& in, int rows, int first, int limit,
                                  std::uint16_t* list, Values* values) {
  const int lane = threadIdx.x % kWarp;
  const auto offset_of = [lane](int n) { return (n * kWarp + lane) * kPiece; };
  uint4 x[kPieces][kSparseRows] = {};
#pragma unroll
  for (int n = 0; n < kPieces * kSparseRows; ++n) {
    const int input = first + offset_of(n % kPieces);
    if (n / kPieces < rows && input < limit)
      x[n % kPieces][n / kPieces] = *reinterpret_cast<uint4*>(at<__half>(in, n / kPieces, input));
  }
  unsigned active = 0;
#pragma unroll
  for (int n = 0; n < kPieces; ++n) {
    uint4 any{};
#pragma unroll
    for (int row = 0; row < kSparseRows; ++row) {
      const uint4 own = x[n][row];
      any = {any.x | own.x, any.y | own.y, any.z | own.z, any.w | own.w};
      if (row < rows) *reinterpret_cast<uint4*>(values[row] + offset_of(n)) = own;
    }
    active |= nonzero(any) << n * kPiece;
  }

  int end = __popc(active);
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int before = __shfl_up_sync(kAllLanes, end, distance);
    if (lane >= distance) end += before;
  }
  __syncwarp();
  for (int next = end; active != 0; active &= active - 1) {
    const int bit = __ffs(static_cast<int>(active)) - 1;
    list[--next] = offset_of(bit / kPiece) + bit % kPiece;
  }
  __syncwarp();
  return __shfl_sync(kAllLanes, end, kWarp - 1);
}

/// Called by a whole warp: accumulates the `count` listed inputs, indexed from `first`.
__device__ inline void multiply_listed(Quad (&sums)[HalfTile::kBlocks], const Values* values,
                                       int rows, const Rows& matrix, int first, int count,
                                       WarpMemory& memory) {
  const int lane = threadIdx.x % kWarp;
  const int piece = lane % (kColumns / kPiece) * kPiece;
  const __half* weights =
      at<__half>(matrix, first, min(blockIdx.y * kColumns + piece, matrix.stride - kPiece));
  const auto request = [&](int n) {
    if (n * kBlockSide < count) {
#pragma unroll
      for (int line = 0; line < kBlockSide; line += 4) {
        const int entry = n * kBlockSide + line + lane / 8;
        stream_async(memory.tiles[n % kStages].at(line + lane / 8, piece),
                     weights + memory.list[min(entry, count - 1)] * matrix.stride,
                     entry < count ? 16 : 0);
      }
    }
    __pipeline_commit();
  };
  const auto value = [&](int entry) -> unsigned {
    return lane / 4 < rows && entry < count ? values[lane / 4][memory.list[entry]] : 0;
  };

#pragma unroll 1
  for (int n = 0; n < kStages; ++n) request(n);
#pragma unroll 1
  for (int n = 0; n * kBlockSide < count; ++n) {
    const int entry = n * kBlockSide + lane % 4 * 2;
    const uint2 right{value(entry) | value(entry + 1) << 16, value(entry + 8) | value(entry + 9)
                                                                                    << 16};
    __pipeline_wait_prior(kStages - 1);
    __syncwarp();
#pragma unroll
    for (int block = 0; block < HalfTile::kBlocks; ++block)
      multiply_add(sums[block], memory.tiles[n % kStages].transposed_block(block), right);
    __syncwarp();
    request(n + kStages);
  }
}

/// Returns this block's sums, in shared memory. It calls loaded() once it has no more to load.
template <int kWarps, class Loaded>
__device__ SumLine<kColumns>* multiply(int rows, const Rows& in, const Rows& matrix,
                                       const Loaded& loaded) {
  auto& memories = dynamic_shared<WarpMemory[kWarps], shared_bytes(kWarps, kSparseRows)>();
  WarpMemory& memory = memories[threadIdx.x / kWarp];
  Values* values = reinterpret_cast<Values*>(&memories + 1) + threadIdx.x / kWarp * rows;
  const int pieces = in.stride / kPiece;
  const int parts = gridDim.x * kWarps;
  const int part = blockIdx.x * kWarps + threadIdx.x / kWarp;
  const int end = pieces * (part + 1) / parts * kPiece;
  pdl_wait();

  Quad sums[HalfTile::kBlocks] = {};
  for (int first = pieces * part / parts * kPiece; first < end; first += kStretch) {
    const int count = list_inputs(in, rows, first, end, memory.list, values);
    multiply_listed(sums, values, rows, matrix, first, count, memory);
  }
  loaded();

#pragma unroll
  for (int i = 0; i < 4 * HalfTile::kBlocks; ++i) {
    memory.sums[FloatBlock::column(i % 4)][i / 4 * kBlockSide + FloatBlock::row(i % 4)] =
        sums[i / 4][i % 4];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < rows * kColumns; i += blockDim.x) {
    float sum = 0;
    for (const WarpMemory& each : memories) sum += each.sums[i / kColumns][i % kColumns];
    memories[0].sums[i / kColumns][i % kColumns] = sum;
  }
  return memories[0].sums;
}

}  // namespace godwit::cuda::gather
