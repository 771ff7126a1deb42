#include "backend/cuda/kernels/quantised.hpp"
#include "backend/cuda/kernels/quantised_rows.cuh"

// Moves quantised rows into tiles or panels, as the inverse of tiles.cuh.

namespace godwit::cuda {
namespace {

constexpr int kThreads = 256;

/// Where a plane of a code lies, in bits from the start of its tile.
__device__ int bit_in_tile(const TileFormat& format, int plane, int output, int input) {
  const int lane = output / 2 * 4 + input % 8 / 2;
  const int n = input % kStepInputs / kBlockSide * 2 + output % 2;
  const int byte = input % kBlockSide / 8 * 2 + input % 2;
  const int first_word =
      (input / kStepInputs * format.bits + bits_before(format.bits, plane)) * kWarp;
  const int word = plane == 8 ? n / 4 * 4 * kWarp + lane * 4 + n % 4 : lane * plane + n * plane / 8;
  const int shift = format.book ? n % 2 * 16 + byte * 4 : byte * 8 + n * plane % 8;
  return (first_word + word) * 32 + shift;
}

__device__ int bit_in_panel(const TileFormat& format, int plane, int output, int input) {
  const int tile = output / kTileOutputs;
  const int own = output % kTileOutputs;
  const int piece = bits_before(format.bits, plane) + tile * plane / 8;
  const int shift =
      format.book ? own / 2 * 16 + tile % 2 * 8 + own % 2 * 4 : own * 8 + tile * plane % 8;
  return piece_offset(format.bits, input, piece) * 8 + shift;
}

template <class T>
__device__ void overwrite(const std::byte* to, T value) {
  *reinterpret_cast<T*>(const_cast<std::byte*>(to)) = value;
}

/// Stores the scales and factors whose first column this is.
template <int kOutputs>
__device__ void pack_terms(const TileFormat& format, const std::byte* tile, const QuantisedRow& row,
                           int column, int place) {
  const int input = column % kTileInputs;
  for (int offsets = 0; offsets <= format.offsets; ++offsets) {
    const Terms<kOutputs> terms(format, tile, offsets);
    if (input % (format.group == 0 ? kStrip : kTileInputs) == 0)
      overwrite(terms.halves(input / kStrip, place), row.half(offsets, column));
    if (format.group > 0 && input % format.group == 0) {
      overwrite(terms.factors(input / format.group, place),
                static_cast<std::uint8_t>(row.factor(offsets, column) + kByteBias));
    }
  }
}

/// A thread takes one code. The matrix starts as zeros, and several threads share each word.
__global__ void __launch_bounds__(kThreads)
    pack_kernel(const __grid_constant__ RowFormat from, const std::byte* rows, int first_row,
                int columns, const __grid_constant__ Matrix matrix) {
  const int column = blockIdx.y * kThreads + threadIdx.x;
  if (column >= columns) return;
  const TileFormat& format = matrix.format;
  const QuantisedRow row(from, rows, blockIdx.x);
  const int output = format.scales_by_input ? column : first_row + blockIdx.x;
  const int input = format.scales_by_input ? first_row + blockIdx.x : column;
  const int own = output % (format.panels ? kPanelOutputs : kTileOutputs);
  const std::byte* tile = tile_at(matrix, (output - own) / kTileOutputs, input / kTileInputs);

  const unsigned code = row.code(column);
  for (int plane = 8; plane > 0; plane /= 2) {
    if ((format.bits & plane) == 0) continue;
    const int bit = format.panels ? bit_in_panel(format, plane, own, input % kTileInputs)
                                  : bit_in_tile(format, plane, own, input % kTileInputs);
    atomicOr(reinterpret_cast<unsigned*>(const_cast<std::byte*>(tile)) + bit / 32,
             (code >> bits_before(format.bits, plane) & ((1U << plane) - 1)) << bit % 32);
  }

  if (!format.panels) {
    pack_terms<kTileOutputs>(format, tile, row, column, own);
  } else if (!format.scales_by_input) {
    pack_terms<kPanelOutputs>(format, tile, row, column, scale_place(own));
  } else if (own % kStrip == 0) {
    overwrite(Terms<kPanelOutputs>(format, tile, false).by_input(own, input % kTileInputs),
              row.half(false, column));
  }
}

}  // namespace

void pack_tiles(cudaStream_t stream, const RowFormat& format, const std::byte* rows, int first_row,
                int count, int columns, const Matrix& matrix) {
  launch({stream}, pack_kernel, dim3(count, ceil_div(columns, kThreads)), kThreads, format, rows,
         first_row, columns, matrix);
}

}  // namespace godwit::cuda
