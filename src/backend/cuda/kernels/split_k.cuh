#pragma once

#include <climits>

#include "backend/cuda/kernels/common.cuh"

// Split-K without clusters. Each block leaves its sums in global memory, and whichever block of a
// tile finishes last adds them up in a fixed order.

namespace godwit::cuda {

/// One row of sums in shared memory. The padding avoids bank conflicts.
template <int kColumns>
using SumLine = float[kColumns + 4];

/// With more, the last block would take too long to add them up.
constexpr int kMostGlobalSplits = 8;

/// The blocks that share a tile.
struct SplitK {
  int count;
  int own;
  int first;  ///< The index of their first among all blocks that use the workspace.
};

/// A tile of a matmul's output.
struct OutputTile {
  int first_row, rows, first_column;
  int columns = INT_MAX;  ///< If fewer than the kernel's most.
};

/// Called by the whole block. The last to arrive sees what the others wrote before they did.
__device__ inline bool arrives_last(unsigned* counter, unsigned blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    // The counter wraps to 0, ready for the next kernel.
    unsigned before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(counter), "r"(blocks - 1)
                 : "memory");
    last = before == blocks - 1;
  }
  return __syncthreads_or(last) != 0;
}

/// Called by the whole block after storing its sums, which are in kParts parts of kRows lines each.
template <int kThreads, int kParts, int kRows, int kColumns>
__device__ void finish_tile(const MatMulArgs& matmul, const OutputTile& tile,
                            const SumLine<kColumns>* sums, const SplitK& split,
                            const Workspace& workspace) {
  constexpr int kQuads = kColumns / 4;
  constexpr int kLines = kThreads / kQuads;
  constexpr int kEach = (kRows + kLines - 1) / kLines;
  constexpr int kAtOnce = kEach > 2 ? 2 : 4;
  static_assert(kRows * kColumns * sizeof(float) * kMostSplitBlocks <= kWorkspaceBytes);
  const int column = threadIdx.x % kQuads * 4;
  const int rows = column < min(tile.columns, matmul.out.width - tile.first_column) ? tile.rows : 0;
  const auto for_each = [&](const auto& visit) {
#pragma unroll
    for (int n = 0; n < kEach; ++n) {
      if (const int row = threadIdx.x / kQuads + n * kLines; row < rows) visit(n, row);
    }
  };
  const auto partial = [&](int block, int n) {
    return static_cast<float4*>(workspace.memory) + (split.first + block) * kRows * kQuads +
           n * kThreads + threadIdx.x;
  };
  const auto add = [](Quad& to, const Quad& more) {
    for (int i = 0; i < 4; ++i) to[i] += more[i];
  };

  // All loads of a kind are issued together, since each round trip adds to the kernel's latency.
  Quad totals[kEach] = {};
  if (matmul.accumulate && split.own == 0) {
    for_each([&](int n, int row) {
      totals[n] = load<4>(at<float>(matmul.out, tile.first_row + row, tile.first_column + column));
    });
  }
  __syncthreads();
  for_each([&](int n, int row) {
    for (int part = 0; part < kParts; ++part)
      add(totals[n], load<4>(&sums[part * kRows + row][column]));
  });
  if (split.count > 1) {
    for_each([&](int n, int /*row*/) {
      __stcg(partial(split.own, n), bit_cast<float4>(totals[n]));
      totals[n] = {};
    });
    if (!arrives_last(workspace.arrivals + split.first, split.count)) return;
#pragma unroll 1
    for (int first = 0; first < split.count; first += kAtOnce) {
      Quad parts[kAtOnce][kEach] = {};
#pragma unroll
      for (int block = 0; block < kAtOnce; ++block) {
        if (first + block >= split.count) continue;
        for_each([&](int n, int /*row*/) {
          parts[block][n] = bit_cast<Quad>(__ldcg(partial(first + block, n)));
        });
      }
#pragma unroll
      for (int n = 0; n < kAtOnce * kEach; ++n) add(totals[n % kEach], parts[n / kEach][n % kEach]);
    }
  }
  for_each([&](int n, int row) {
    activate_all(matmul.activation, totals[n].lane);
    store(matmul.out, tile.first_row + row, tile.first_column + column, totals[n]);
  });
}

}  // namespace godwit::cuda
