#pragma once

#include "backend/cuda/kernels/megakernel.hpp"
#include "backend/cuda/kernels/mma.cuh"

// The megakernel's GEMVs for an fp16 model. The weights go from memory straight into the MMA's N
// operand. A warp loads a cache line from each of four rows at once. The order of K does not
// matter, so a thread takes 16 consecutive bytes. A line's halves are two columns of N, and the
// even and the odd rows of M have the inputs of one half each.

namespace godwit::cuda::mega {

constexpr int kThreads = kWarps * kWarp;
constexpr int kPiece = HalfTile::kPiece;
constexpr int kLineLanes = 8;
constexpr int kStep = kLineLanes * kPiece;  // The columns of one line.
constexpr int kLoadRows = kWarp / kLineLanes;
constexpr int kTileRows = 2 * kLoadRows;
constexpr int kWarpColumns = kWarp * kPiece;

__device__ inline int warp_index() { return static_cast<int>(threadIdx.x / kWarp); }

/// A vector in shared memory, as fp16 values and fp16 remainders. The two take the upper and the
/// lower rows of the MMA's M operand, so the inputs are as precise as fp32 at no cost.
template <int kSize>
struct SplitVector {
  HalfBlock quads[kSize / kStep][2][kLineLanes];

  __device__ void set(unsigned first, const Quad& values, const TileFormat& /*format*/) {
    const Halves<4> rounded = narrow(values);
    Quad rest = widen(rounded);
    for (int i = 0; i < 4; ++i) rest[i] = values[i] - rest[i];
    const auto upper = bit_cast<uint2>(rounded), lower = bit_cast<uint2>(narrow(rest));
    quads[first / kStep][first / 4 % 2][first / kPiece % kLineLanes] = {upper.x, lower.x, upper.y,
                                                                        lower.y};
  }

  /// This thread's piece of the step at `column`.
  [[nodiscard]] __device__ const HalfBlock* own_piece(unsigned column) const {
    return quads[column / kStep][0] + threadIdx.x % kLineLanes;
  }
};

/// A warp's products of kLoadRows rows with a SplitVector.
class RowSums {
 public:
  /// `column` counts from the step of `own_piece`.
  __device__ void add(uint4 weights, const HalfBlock* own_piece, int column) {
    multiply_add(chains_[0], own_piece[column / 4], uint2{weights.x, weights.y});
    multiply_add(chains_[1], own_piece[column / 4 + kLineLanes], uint2{weights.z, weights.w});
  }

  /// Lane l gets that of the row l % kLoadRows.
  [[nodiscard]] __device__ float total() const {
    Pair halves;
    for (int i = 0; i < 2; ++i)
      halves[i] = (chains_[0][i] + chains_[1][i]) + (chains_[0][i + 2] + chains_[1][i + 2]);
    const float own = threadIdx.x / 4 % 2 == 0 ? halves[0] : halves[1];
    return own + __shfl_xor_sync(kAllLanes, own, 4);
  }

 private:
  Quad chains_[2] = {};
};

__host__ __device__ constexpr int warps_across(int width) {
  return (width + kWarpColumns - 1) / kWarpColumns;
}

/// A warp's place. Enough warps to span a row make a team, and the teams take tiles in turn.
struct alignas(16) Seat {
  __device__ static Seat of(int warp, int width) {
    const int warps = warps_across(width);
    const int teams = kWarps / warps;
    return {width, teams * kTileRows, warp / warps < teams ? warp / warps * kTileRows : kNever,
            warp % warps * kWarpColumns};
  }

  static constexpr int kNever = 1 << 16;

  int width;
  int turn;  ///< The rows that all teams take at once.
  int first_row, first_column;
};

struct WarpPlace {
  Seat seat;
  std::byte* slots;  ///< In shared memory, for a TileGemv.
};

/// A block's share of `count` things.
struct Range {
  __device__ static Range of(int count, int block, int blocks, int grain) {
    const int first = count / grain * block / blocks;
    return {first * grain, (count / grain * (block + 1) / blocks - first) * grain};
  }

  int first, size;
};

/// A block's rows of a matrix, times a vector. Making one starts the first loads, which then
/// overlap the wait for the vector.
class Gemv {
 public:
  using Inputs = SplitVector<kMostWidth>;

  __device__ Gemv(const WarpPlace& place, const Weights& weights, const Range& rows)
      : seat_(place.seat),
        rows_(rows.size),
        weights_(reinterpret_cast<const __half*>(weights.data) +
                 std::int64_t{rows.first} * seat_.width + seat_.first_column +
                 lane_index() % kLineLanes * kPiece) {
    if (seat_.first_row < rows_) load(first_, seat_.first_row);
  }

  /// Called by the whole block, once it has set the inputs. Calls finish(row, sum) for each row.
  /// `sums` is shared memory for sum_floats() floats.
  template <class Finish>
  __device__ void multiply(const Inputs& inputs, float* sums, const Finish& finish) {
    const HalfBlock* own_piece = inputs.own_piece(seat_.first_column);
    const int stride = round_to_tiles(rows_);
    float* own_sums = sums + seat_.first_column / kWarpColumns * stride + lane_index();
    const auto add_up = [&](const Tile& tile, int row) {
      RowSums own[2];
      for_each_step([&](int n) {
        for (int i = 0; i < 2; ++i) own[i].add(tile.steps[n][i], own_piece, n * kStep);
      });
      const float upper = own[0].total(), lower = own[1].total();
      if (lane_index() < kTileRows) own_sums[row] = lane_index() < kLoadRows ? upper : lower;
    };

    Tile second{};
    if (seat_.first_row + seat_.turn < rows_) load(second, seat_.first_row + seat_.turn);
    __syncthreads();
#pragma unroll 1
    for (int row = seat_.first_row; row < rows_; row += 2 * seat_.turn) {
      add_up(first_, row);
      if (row + seat_.turn >= rows_) break;
      if (row + 2 * seat_.turn < rows_) load(first_, row + 2 * seat_.turn);
      add_up(second, row + seat_.turn);
      if (row + 3 * seat_.turn < rows_) load(second, row + 3 * seat_.turn);
    }
    __syncthreads();
#pragma unroll 1
    for (int row = threadIdx.x; row < rows_; row += kThreads) {
      float sum = 0;
#pragma unroll 4
      for (int warp = 0; warp < warps_across(seat_.width); ++warp) sum += sums[warp * stride + row];
      finish(row, sum);
    }
  }

  static int sum_floats(int rows, int width) { return round_to_tiles(rows) * warps_across(width); }

 private:
  static constexpr int kSteps = kWarpColumns / kStep;

  struct Tile {
    uint4 steps[kSteps][2];
  };

  __host__ __device__ static int round_to_tiles(int rows) {
    return (rows + kTileRows - 1) & -kTileRows;
  }

  template <class Visit>
  __device__ void for_each_step(const Visit& visit) const {
#pragma unroll
    for (int n = 0; n < kSteps; ++n) {
      if (n == 0 || n * kStep < seat_.width - seat_.first_column) visit(n);
    }
  }

  /// A tile's rows past the block's repeat its last row.
  __device__ void load(Tile& tile, int first_row) const {
    const __half* rows[2];
    for (int i = 0; i < 2; ++i)
      rows[i] = weights_ +
                min(first_row + i * kLoadRows + lane_index() / kLineLanes, rows_ - 1) * seat_.width;
    for_each_step([&](int n) {
      for (int i = 0; i < 2; ++i) tile.steps[n][i] = stream_load(rows[i] + n * kStep);
    });
  }

  Seat seat_;
  int rows_;
  const __half* weights_;
  Tile first_{};
};

/// An input that is not zero, and the offset of its row of weights.
struct alignas(8) ActiveInput {
  int offset;
  float value;
};

/// Called by a whole warp. Returns the length of the list.
__device__ inline int list_active(const float* inputs, int count, int width, ActiveInput* list) {
  int length = 0;
#pragma unroll 1
  for (int row = lane_index(); row - lane_index() < count; row += kWarp) {
    const float value = row < count ? inputs[row] : 0;
    const unsigned active = __ballot_sync(kAllLanes, value != 0);
    if (value != 0)
      list[length + __popc(active & ((1U << lane_index()) - 1))] = {row * width, value};
    length += __popc(active);
  }
  return length;
}

/// The weighted sum of the listed rows, for the columns of one piece.
template <int kInFlight>
__device__ Floats<kPiece> sum_rows(const __half* own_piece, const ActiveInput* list, int length) {
  Floats<kPiece> sums{};
#pragma unroll 1
  for (; length > 0; list += kInFlight, length -= kInFlight) {
    uint4 rows[kInFlight] = {};
#pragma unroll
    for (int n = 0; n < kInFlight; ++n) {
      if (n < length) rows[n] = stream_load(own_piece + list[n].offset);
    }
#pragma unroll
    for (int n = 0; n < kInFlight; ++n) {
      if (n >= length) return sums;
      const Floats<kPiece> weights = widen(bit_cast<Halves<kPiece>>(rows[n]));
      for (int i = 0; i < kPiece; ++i) sums[i] = fmaf(weights[i], list[n].value, sums[i]);
    }
  }
  return sums;
}

}  // namespace godwit::cuda::mega
