#include <algorithm>

#include <cooperative_groups.h>

#include "backend/cuda/kernels/quantised_panels.cuh"

// GEMV for a few rows, with quantised matrices that have a row per input. A cluster owns 128
// outputs, and its warps split K into stretches. Before sm_90 a cluster is one block.

namespace godwit::cuda {
namespace {

constexpr int kMostSplits = 8;

struct Args {
  MatMulArgs matmul;
  int rows;
  const std::int32_t* live_rows;
  int splits;
};

/// The sums of a lane's 16 outputs: element n has the outputs 2n and 2n + 1.
template <int kRowTiles>
using Sums = Quad[kLaneOutputs / 2][kRowTiles];

/// The weights of 16 inputs, and those inputs' values for each tile of rows.
template <class Codes, int kRowTiles>
struct Inputs : Group<Codes> {
  uint2 values[kRowTiles];

  __device__ void multiply(const QuantFormat& format, Sums<kRowTiles>& sums) const {
    this->dequantise(book_of(format), [&](int pair, const HalfBlock& weights) {
#pragma unroll
      for (int tile = 0; tile < kRowTiles; ++tile)
        multiply_tile<kRowTiles <= kPortableTiles>(sums[pair][tile], weights, values[tile]);
    });
  }
};

using SumLine = float[kPanelOutputs + 4];

/// Shared memory for the reduction: a line per row for the totals, and a tile of lines per warp.
__host__ __device__ constexpr int sum_bytes(int warps, int rows) {
  return (rows + warps * (rows < kTileRows ? rows : kTileRows)) * static_cast<int>(sizeof(SumLine));
}

/// The split-K epilogue: reduces the sums of the cluster's warps in a fixed order, and writes them.
template <int kWarps, int kRowTiles>
__device__ void write_sums(const Args& args, const Sums<kRowTiles>& sums, int first_row, int rows,
                           int first_output) {
  SumLine* const totals = &dynamic_shared<SumLine, sum_bytes(kWarps, kRowTiles * kTileRows)>();
  const int lines = min(rows, kTileRows);
  SumLine* const partial = totals + rows;
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int tile = 0; tile < kRowTiles; ++tile) {
    if (tile > 0) __syncthreads();
#pragma unroll
    for (int n = 0; n < kLaneOutputs / 2; ++n) {
      const int odd = n % 2;
      const int first = n - odd;
      if (tile * kTileRows + lane % 4 * 2 + odd >= rows) continue;
      store(&partial[threadIdx.x / kWarp * lines + lane % 4 * 2 + odd]
                    [lane / 4 * kLaneOutputs + 2 * first],
            Quad{sums[first][tile][odd], sums[first][tile][odd + 2], sums[first + 1][tile][odd],
                 sums[first + 1][tile][odd + 2]});
    }
    __syncthreads();
    for (int i = threadIdx.x; i < min(kTileRows, rows - tile * kTileRows) * kPanelOutputs;
         i += kWarps * kWarp) {
      float sum = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp)
        sum += partial[warp * lines + i / kPanelOutputs][i % kPanelOutputs];
      totals[tile * kTileRows + i / kPanelOutputs][i % kPanelOutputs] = sum;
    }
  }

  const auto write = [&](const auto& total) {
    // Outputs are interleaved by warp across the blocks, so that even one row is divided.
    const int first = (threadIdx.x / kWarp * args.splits + blockIdx.x % args.splits) * kWarp + lane;
    for (int i = first; i < rows * kPanelOutputs; i += args.splits * kWarps * kWarp) {
      send_output(args.matmul, first_row + i / kPanelOutputs, first_output + i % kPanelOutputs,
                  total(&totals[i / kPanelOutputs][i % kPanelOutputs]));
    }
  };
#if __CUDA_ARCH__ >= 900
  if (args.splits > 1) {
    const cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
    cluster.sync();
    write([&](float* own) {
      float parts[kMostSplits] = {};
#pragma unroll
      for (int rank = 0; rank < kMostSplits; ++rank) {
        if (rank < args.splits) parts[rank] = *cluster.map_shared_rank(own, rank);
      }
#pragma unroll
      for (int rank = 1; rank < kMostSplits; ++rank) parts[0] += parts[rank];
      return parts[0];
    });
    // A block must not exit while others still read its shared memory.
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
    return;
  }
#endif
  __syncthreads();
  write([](float* own) { return *own; });
}

constexpr int kListingWarps = 8;

/// Called by a whole warp: lists a stretch's inputs that are non-zero in any row, and counts them.
__device__ int list_stretch(const Rows& in, int rows, int first, std::uint8_t* list) {
  const int lane = threadIdx.x % kWarp;
  unsigned any[kRun / 2] = {};
#pragma unroll
  for (int row = 0; row < kTileRows; ++row) {
    if (row >= rows || first + lane * kRun >= in.stride) continue;
    const uint4 x = *reinterpret_cast<const uint4*>(at<__half>(in, row, first + lane * kRun));
    any[0] |= x.x, any[1] |= x.y, any[2] |= x.z, any[3] |= x.w;
  }
  return list_nonzero(bit_cast<Words>(any),
                      [&](int entry, int i) { list[entry] = lane * kRun + i; });
}

/// For one tile of rows, whose inputs are mostly zero.
template <class Codes>
__global__ void __launch_bounds__(kListingWarps* kWarp, 2)
    listing_kernel(const __grid_constant__ Args args) {
  constexpr int kInFlight = 2;
  __shared__ std::uint8_t lists[kListingWarps][kStretch];

  pdl_launch_dependents();
  const Rows& in = args.matmul.in;
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int first_output = blockIdx.y * kPanelOutputs;
  const Panel<Codes> panel(args.matmul.matrix, first_output + lane / 4 * kLaneOutputs);
  const int rows = *args.live_rows;
  pdl_wait();

  Sums<1> sums = {};
  for (int first = (warp * args.splits + blockIdx.x) * kStretch; first < in.stride;
       first += kListingWarps * args.splits * kStretch) {
    const int count = list_stretch(in, rows, first, lists[warp]);
    for (int done = 0; done < count; done += kInFlight * kBlockSide) {
      Inputs<Codes, 1> groups[kInFlight] = {};
      std::uint16_t values[4 * kInFlight] = {};
#pragma unroll
      for (int n = 0; n < 4 * kInFlight; ++n) {
        const int entry = done + n * 4 + lane % 4;
        if (entry >= count) continue;
        const int input = first + lists[warp][entry];
        groups[n / 4].load(panel, n % 4, input);
        if (lane / 4 < rows) values[n] = *at<std::uint16_t>(in, lane / 4, input);
      }
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        if (done + n * kBlockSide >= count) break;
        groups[n].values[0] = {__byte_perm(values[4 * n], values[4 * n + 1], 0x5410),
                               __byte_perm(values[4 * n + 2], values[4 * n + 3], 0x5410)};
        groups[n].multiply(args.matmul.matrix.format, sums);
      }
    }
  }
  write_sums<kListingWarps>(args, sums, 0, rows, first_output);
}

constexpr int kSweepingWarps = 4;

/// For more rows, which together need nearly every input. blockIdx.x also counts passes.
template <class Codes, int kRowTiles>
__global__ void __launch_bounds__(kSweepingWarps* kWarp, 2)
    sweeping_kernel(const __grid_constant__ Args args) {
  constexpr int kRows = kRowTiles * kTileRows;
  constexpr int kAhead = 3;  // Iterations of weights prefetched into L2.
  static_assert(kPadding == 2 * kBlockSide && kPadding == kWarp);

  const Rows& in = args.matmul.in;
  const int lane = threadIdx.x % kWarp;
  const int first_output = blockIdx.y * kPanelOutputs;
  const int first_row = blockIdx.x / args.splits * kRows;
  const int rows = min(kRows, args.rows - first_row);
  const Panel<Codes> whole(args.matmul.matrix, first_output);
  const Panel<Codes> panel(args.matmul.matrix, first_output + lane / 4 * kLaneOutputs);
  const int stride = args.splits * kSweepingWarps * kPadding;
  int first = (blockIdx.x % args.splits * kSweepingWarps + threadIdx.x / kWarp) * kPadding;

  const auto prefetch_row = [&](int from) {
    if (from < in.stride) whole.prefetch_row(from + lane);
  };
  Inputs<Codes, kRowTiles> groups[2];
  const auto load = [&](int half, int from) {
    if (from >= in.stride) return;
    const int input = from + half * kBlockSide + lane % 4 * 4;
#pragma unroll
    for (int n = 0; n < 4; ++n) groups[half].load(panel, n, input + n);
#pragma unroll
    for (int tile = 0; tile < kRowTiles; ++tile) {
      const int row = first_row + min(tile * kTileRows + lane / 4, rows - 1);
      groups[half].values[tile] = *reinterpret_cast<const uint2*>(at<__half>(in, row, input));
    }
  };
  for (int n = 0; n < kAhead; ++n) prefetch_row(first + n * stride);
  pdl_wait();

  Sums<kRowTiles> sums = {};
  load(0, first);
  load(1, first);
  for (; first < in.stride; first += stride) {
    prefetch_row(first + kAhead * stride);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      groups[half].multiply(args.matmul.matrix.format, sums);
      load(half, first + stride);
    }
  }
  pdl_launch_dependents();
  write_sums<kSweepingWarps>(args, sums, first_row, rows, first_output);
}

template <class Codes>
void launch_matmul(const LaunchTarget& target, Args args) {
  const int panels = ceil_div(args.matmul.out.width, kPanelOutputs);
  const auto start = [&](void (*kernel)(Args), int warps, int pass_rows, int least_inputs) {
    const int passes = ceil_div(args.rows, pass_rows);
    while (target.architecture >= 90 && args.splits < kMostSplits &&
           args.splits * warps * least_inputs < args.matmul.in.stride &&
           2 * args.splits * passes * panels <= 2 * target.sm_count)
      args.splits *= 2;
    launch(target.queue, kernel,
           {.grid = dim3(args.splits * passes, panels),
            .threads = dim3(warps * kWarp),
            .shared = sum_bytes(warps, std::min(args.rows, pass_rows)),
            .cluster = args.splits},
           args);
  };
  if (args.rows <= kTileRows)
    return start(listing_kernel<Codes>, kListingWarps, kTileRows, kStretch);
  const bool portable = target.architecture < 80 || args.rows <= kPortableTiles * kTileRows;
  start(portable ? sweeping_kernel<Codes, kPortableTiles> : sweeping_kernel<Codes, 4>,
        kSweepingWarps, (portable ? kPortableTiles : 4) * kTileRows, 2 * kPadding);
}

}  // namespace

void quantised_gemv_by_input(const LaunchTarget& target, int rows, const std::int32_t* live_rows,
                             const MatMulArgs& matmul) {
  (matmul.matrix.format.bits == 8
       ? launch_matmul<ByteCodes>
       : launch_matmul<NibbleCodes>)(target, {matmul, rows, live_rows, 1});
}

}  // namespace godwit::cuda
