#pragma once

#include "backend/cuda/kernels/quantised_tiles.cuh"

// Loads a quantised matrix with a row per input straight into MMA fragments. A warp takes a panel
// of outputs. Lane 4g + c has the 16 outputs from 16g on, for a quarter of the inputs.

namespace godwit::cuda {

constexpr int kLaneOutputs = 2 * kRun;
constexpr int kPanelOutputs = 8 * kLaneOutputs;
/// The inputs that a warp scans for non-zeros at once.
constexpr int kStretch = kWarp * kRun;

/// Where a lane's outputs lie in a row of the matrix.
template <class Codes>
struct Panel {
  using Bits = Codes::Codes;
  struct Runs {
    Bits run[2];
  };
  using Raw = std::conditional_t<sizeof(Runs) == sizeof(uint4), uint4, uint2>;

  const std::byte* codes;
  const std::byte* scale;
  unsigned pitch;

  __device__ Panel(const Matrix& matrix, int column) : pitch(matrix.format.pitch) {
    column = min(column, matrix.rows.stride - kLaneOutputs);
    codes = quantised_row(matrix, 0) + column / kRun * sizeof(Bits);
    scale = quantised_row(matrix, 0) + matrix.format.scales + column / kStrip * sizeof(__half);
  }

  __device__ void load(unsigned input, Raw& own_codes, std::uint16_t& own_scale) const {
    const std::uint64_t row = std::uint64_t{input} * pitch;
    own_codes = __ldg(reinterpret_cast<const Raw*>(codes + row));
    own_scale = __ldg(reinterpret_cast<const std::uint16_t*>(scale + row));
  }

  __device__ void prefetch_row(int input) const {
    prefetch_line(codes + std::int64_t{input} * pitch);
    prefetch_line(scale + std::int64_t{input} * pitch);
  }
};

/// A lane's share of the weights of 16 inputs.
template <class Codes>
struct Group {
  using Runs = Panel<Codes>::Runs;

  Panel<Codes>::Raw codes[4];
  std::uint16_t scales[4];

  __device__ void load(const Panel<Codes>& panel, int n, int input) {
    panel.load(input, codes[n], scales[n]);
  }

  /// Calls `use(n, fragment)`, where the fragment's rows g and g + 8 are the outputs 2n and 2n + 1.
  template <class Use>
  __device__ void dequantise(const Magnitudes& book, const Use& use) const {
    const auto pair = [&](int n) {
      return bit_cast<__half2>(__byte_perm(scales[n], scales[n + 1], 0x5410));
    };
    const __half2 first = pair(0);
    const __half2 second = pair(2);
#pragma unroll
    for (int run = 0; run < 2; ++run) {
      uint2 bytes[4];
#pragma unroll
      for (int n = 0; n < 4; ++n) bytes[n] = Codes::bytes(book, bit_cast<Runs>(codes[n]).run[run]);
#pragma unroll
      for (int i = 0; i < kRun / 2; ++i) {
        // Two outputs of two inputs, the inputs side by side.
        const auto turned = [&](int n) {
          return __byte_perm(i < 2 ? bytes[n].x : bytes[n].y,
                             i < 2 ? bytes[n + 1].x : bytes[n + 1].y, i % 2 == 0 ? 0x5140 : 0x7362);
        };
        const unsigned a = turned(0);
        const unsigned b = turned(2);
        use(run * kRun / 2 + i,
            HalfBlock{scaled_pair(a, 0, 1, first), scaled_pair(a, 2, 3, first),
                      scaled_pair(b, 0, 1, second), scaled_pair(b, 2, 3, second)});
      }
    }
  }
};

/// Warp-wide stream compaction of the non-zero halves, of which each lane holds a run. Calls
/// `note(index in the list, index in the run)` for each, and returns their count.
template <class Note>
__device__ int list_nonzero(const Words& run, const Note& note) {
  unsigned needed = 0;
#pragma unroll
  for (int i = 0; i < kRun; ++i) needed |= ((run[i / 2] & 0x7FFFU << i % 2 * 16) != 0) << i;
  // A prefix sum of the lanes' counts, with one ballot per bit.
  const unsigned before = (1U << threadIdx.x % kWarp) - 1;
  int next = 0;
#pragma unroll
  for (int bit = 1; bit <= kRun; bit *= 2)
    next += bit * __popc(__ballot_sync(kAllLanes, __popc(needed) & bit) & before);
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (needed >> i & 1) note(next++, i);
  }
  __syncwarp();
  return __shfl_sync(kAllLanes, next, kWarp - 1);
}

}  // namespace godwit::cuda
