#pragma once

#include <cooperative_groups.h>

#include "backend/cuda/kernels/hopper/hopper.hpp"
#include "backend/cuda/kernels/split_k.cuh"

// The split-K epilogue. Each block of a cluster sums a part of K, and then reduces and writes a
// part of the tile, reading the others' sums through distributed shared memory.

namespace godwit::cuda::hopper {

constexpr int kMostSplits = 8;

struct Epilogue {
  Rows rows;
  Activation activation = Activation::None;
  bool accumulate = false;
};

/// Prefetches this block's share. One warp calls it, after the block's own loads are issued.
__device__ inline void prefetch_share(const PrefetchList& next) {
  const unsigned lane = threadIdx.x % kWarp;
  if (lane >= PrefetchList::kMost) return;
  const auto [start, bytes] = next.stretches[lane];
  const unsigned share = (bytes / (gridDim.x * gridDim.y) + 256) / 256 * 256;
  const unsigned first = (blockIdx.y * gridDim.x + blockIdx.x) * share;
  if (first < bytes) prefetch(start + first, min(share, bytes - first));
}

__device__ inline void write_quad(const Epilogue& output, int row, int column, Quad values) {
  if (output.accumulate) {
    // The atomic only avoids waiting for a load. One addition per element is deterministic.
    for (int i = 1; i < 4; ++i) values[i] = column + i < output.rows.width ? values[i] : 0;
    atomicAdd(reinterpret_cast<float4*>(at<float>(output.rows, row, column)),
              bit_cast<float4>(values));
  } else {
    activate_all(output.activation, values.lane);
    store(output.rows, row, column, values);
  }
}

/// Called by the whole cluster after storing its sums. A thread reduces kAtOnce rows at a time.
template <int kColumns, int kAtOnce>
__device__ void split_k_epilogue(const Epilogue& output, const SumLine<kColumns>* sums,
                                 int first_row, int rows, int first_column) {
  constexpr int kQuads = kColumns / 4;
  constexpr int kRanksAtOnce = kMostSplits / kAtOnce;
  const cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
  const int splits = cluster.num_blocks();
  const int column = threadIdx.x % kQuads * 4;
  const int stride = splits * blockDim.x / kQuads;
  const int end = first_column + column < output.rows.width ? rows : 0;

  if (splits == 1) {
    __syncthreads();
#pragma unroll kAtOnce
    for (int row = threadIdx.x / kQuads; row < end; row += stride)
      write_quad(output, first_row + row, first_column + column, load<4>(&sums[row][column]));
    return;
  }
  cluster.sync();
#pragma unroll 1
  for (int row = threadIdx.x / kQuads * splits + cluster.block_rank(); row < end;
       row += kAtOnce * stride) {
    Quad totals[kAtOnce] = {};
#pragma unroll 1
    for (int first = 0; first < splits; first += kRanksAtOnce) {
      Quad parts[kMostSplits] = {};
#pragma unroll
      for (int n = 0; n < kMostSplits; ++n) {
        const int rank = first + n / kAtOnce;
        const int line = row + n % kAtOnce * stride;
        if (rank < splits && line < end)
          parts[n] = load<4>(cluster.map_shared_rank(&sums[line][column], rank));
      }
#pragma unroll
      for (int i = 0; i < 4 * kMostSplits; ++i)
        totals[i / 4 % kAtOnce][i % 4] += parts[i / 4][i % 4];
    }
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      const int line = row + n * stride;
      if (line < end) write_quad(output, first_row + line, first_column + column, totals[n]);
    }
  }
  // A block must not exit while others still read its shared memory.
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

}  // namespace godwit::cuda::hopper
