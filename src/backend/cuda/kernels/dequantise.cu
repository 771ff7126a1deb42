#include "backend/cuda/kernels/quantised.hpp"
#include "backend/cuda/kernels/tiles.cuh"

// Writes a quantised matrix out with a row per output. A block takes a panel or as many tiles, and
// each of its warps one tile.

namespace godwit::cuda {
namespace {

/// As read_quantised_step(), but the scales are applied in fp32, which rounds nothing. Calls
/// put(lower, input, values) for each pair of inputs.
template <int kOutputs, class Put>
__device__ void read_exactly(const TileFormat& format, const std::byte* start, int output, int step,
                             const StepCodes& codes, const Put& put) {
  const int place = format.panels ? scale_place(output) : output;
  const auto term = [&](bool offsets, int input, int lower) {
    const Terms<kOutputs> terms(format, start, offsets);
    if (format.scales_by_input)
      return __half22float2(item<__half2>(terms.by_input(output, input), 0));
    if (format.group == 0)
      return __half22float2(both(terms.half_pair(input / kStrip, place), lower));
    const float own = __low2float(both(terms.half_pair(0, place), lower)) *
                      __low2float(both(terms.factor_pair(input / format.group, place), lower));
    return float2{own, own};
  };
#pragma unroll
  for (int n = 0; n < 2 * kStepWords; ++n) {
    const int input = step * kStepInputs + n / 2 * 8 + lane_index() % 4 * 2;
    const float2 levels = __half22float2(codes.pair(format, n / 2, n % 2));
    const float2 scale = term(false, input, n % 2);
    const float2 offset = format.offsets ? term(true, input, n % 2) : float2{};
    put(n % 2, input, Pair{fmaf(levels.x, scale.x, offset.x), fmaf(levels.y, scale.y, offset.y)});
  }
}

__global__ void __launch_bounds__(kPanelTiles* kWarp)
    dequantise_kernel(const __grid_constant__ Matrix matrix, int first_tile, int outputs,
                      Rows out) {
  __shared__ alignas(128) std::byte tiles[kPanelTiles * kMostTileBytes];
  __shared__ HalfTile halves[kPanelTiles];

  const TileFormat& format = matrix.format;
  const int warp = threadIdx.x / kWarp;
  const int lane = lane_index();
  const int bytes = format.tile_bytes();
  const int panel = first_tile + blockIdx.y * kPanelTiles;
  const std::byte* from = tile_at(matrix, panel + warp, blockIdx.x) + lane * 16;
  uint4 pieces[kMostTileBytes / (kWarp * 16) + 1];
  for_each_piece(bytes, lane,
                 [&](int offset) { pieces[offset / (kWarp * 16)] = stream_load(from + offset); });
  for_each_piece(bytes, lane, [&](int offset) {
    *reinterpret_cast<uint4*>(tiles + warp * bytes + lane * 16 + offset) =
        pieces[offset / (kWarp * 16)];
  });
  __syncthreads();
  pdl_wait();

  const int first_row = (blockIdx.y * kPanelTiles + warp) * kTileOutputs;
  const int first_column = blockIdx.x * kTileInputs;
#pragma unroll 1
  for (int step = 0; step < kTileSteps; ++step) {
    if (!out.half) {
      const auto put = [&](int lower, int input, const Pair& values) {
        const int row = first_row + own_output(format, lower);
        if (first_column + input < out.stride)
          store(at<float>(out, row, first_column + input), row < outputs ? values : Pair{});
      };
      const std::byte* own = tiles + warp * bytes;
      const int output = own_output(format, 0);
      format.panels
          ? read_exactly<kPanelOutputs>(format, tiles, warp * kTileOutputs + output, step,
                                        StepCodes::of_panel(format, tiles, warp, step), put)
          : read_exactly<kTileOutputs>(format, own, output, step,
                                       StepCodes::of_tile(format, own, step), put);
      continue;
    }
    // Shared memory gathers the fragments' pairs into whole cache lines.
    StepWeights weights;
    with_format<1>(format, [&](const auto& fixed) GODWIT_INLINE {
      weights = read_quantised_step(fixed, tiles, warp, step);
    });
    const auto* words = reinterpret_cast<const unsigned*>(&weights);
    __syncwarp();
#pragma unroll
    for (int n = 0; n < 2 * kStepWords; ++n) {
      reinterpret_cast<unsigned*>(halves[warp].at(lane / 4 + n % 2 * 8, n / 2 * 8))[lane % 4] =
          words[n];
    }
    __syncwarp();
    const int column = first_column + step * kStepInputs + lane % 8 * HalfTile::kPiece;
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const int line = n * 4 + lane / 8;
      const int row = first_row + line % 8 * 2 + line / 8;
      const auto piece =
          *reinterpret_cast<uint4*>(halves[warp].at(line, lane % 8 * HalfTile::kPiece));
      if (column < out.stride)
        *reinterpret_cast<uint4*>(at<__half>(out, row, column)) = row < outputs ? piece : uint4{};
    }
  }
}

}  // namespace

void dequantise(Queue queue, const Matrix& matrix, int first_output, int outputs, Rows out) {
  launch(queue, dequantise_kernel,
         {.grid = dim3(tiles_along(matrix), ceil_div(outputs, kPanelOutputs)),
          .threads = kPanelTiles * kWarp},
         matrix, first_output / kTileOutputs, outputs, out);
}

}  // namespace godwit::cuda
