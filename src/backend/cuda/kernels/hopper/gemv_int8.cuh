#pragma once

#include "backend/cuda/kernels/quantised_tiles.cuh"

// One input row times a tile of weights in shared memory, four strips per step.
//
// Converting the codes to fp16 would take longer than reading them, so the int8 tensor cores take
// the levels directly. Each strip of the input is quantised to two int8 digits, high * kRadix +
// low, which is exact to 2^-16 of the strip's largest value. A single row leaves the MMA's eight
// columns free: column 2s + d holds digit d of strip s, and zeros for the other strips' inputs.

namespace godwit::cuda::hopper {

constexpr int kStepStrips = 4;
constexpr int kStepInputs = kStepStrips * kStrip;

struct RowLayout {
  int pitch, scales, lines;

  /// The byte offset of weight row n. A tile of fewer than 16 rows wraps around.
  __device__ int line(int n) const { return (n & (lines - 1)) * pitch; }
};

/// sums += left · right, for 16 × 32 and 32 × 8 signed bytes.
__device__ inline void mma_int8(int4& sums, uint4 left, uint2 right) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums.x), "+r"(sums.y), "+r"(sums.z), "+r"(sums.w)
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
}

/// Lane 4g + c loads run c (8 inputs) of strip g / 2.
struct StepRun {
  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ static int own_strip() { return lane() / 8; }

  __device__ static uint4 load_run(const __half* in, int inputs) {
    const int input = own_strip() * kStrip + lane() % 4 * kRun;
    return input < inputs ? *reinterpret_cast<const uint4*>(in + input) : uint4{};
  }
};

struct Int8Input : StepRun {
  static constexpr int kRadix = 254;

  uint2 columns[kStepStrips];
  float unit;  ///< The scale of strip c's low digit. Not finite if an input is not.

  __device__ explicit Int8Input(uint4 run) {
    const auto x = bit_cast<Halves<kRun>>(run);
    __half2 most = __float2half2_rn(0x1p-9F);  // Keeps the scale within fp16.
    for (const __half2& pair : x.pairs) most = __hmax2_nan(most, __habs2(pair));
    most = __hmax2_nan(most, __shfl_xor_sync(kAllLanes, most, 1));
    most = __hmax2_nan(most, __shfl_xor_sync(kAllLanes, most, 2));
    const __half2 scale =
        __float2half2_rn(__fdividef(127, __half2float(__hmax_nan(most.x, most.y))));
    // Adding this rounds to an integer, and leaves it in the low byte.
    const __half2 bias = __float2half2_rn(1536);
    unsigned pairs[kRun / 2];
#pragma unroll
    for (int i = 0; i < kRun / 2; ++i) {
      const __half2 first = __hfma2(x.pairs[i], scale, bias);
      const __half2 rest = __hfma2(x.pairs[i], scale, __hsub2_rn(bias, first));
      const __half2 last = __hfma2(rest, __float2half2_rn(kRadix), bias);
      pairs[i] = bit_cast<unsigned>(lane() / 4 % 2 == 0 ? first : last);
    }
    const uint2 bytes{permute(pairs[0], pairs[1], 0x6420), permute(pairs[2], pairs[3], 0x6420)};
#pragma unroll
    for (int strip = 0; strip < kStepStrips; ++strip) {
      columns[strip] = strip == own_strip() ? bytes : uint2{};
    }
    unit = __shfl_sync(kAllLanes, __fdividef(1.0F / kRadix, __low2float(scale)), lane() % 4 * 8);
  }

  /// A lane's byte offsets in a tile, for outputs g and g + 8.
  struct Offsets {
    int codes[2], scales[2];

    __device__ Offsets(const RowLayout& layout, int first_input, int code_line, int code_byte) {
      for (int half = 0; half < 2; ++half) {
        codes[half] = layout.line(code_line + half * 8) + code_byte;
        scales[half] = layout.line(lane() / 4 + half * 8) + layout.scales +
                       (first_input / kStrip + lane() % 4) * static_cast<int>(sizeof(__half));
      }
    }
  };

  /// Past a row's end, the scales are zeros.
  __device__ void add(Pair& sums, int4 digits, const Offsets& place, unsigned tile,
                      int input) const {
    const auto scale = [&](int half) {
      return unit * __half2float(load_shared<__half>(tile + place.scales[half] +
                                                     input / kStrip * sizeof(__half)));
    };
    sums[0] += static_cast<float>(digits.x * kRadix + digits.y) * scale(0);
    sums[1] += static_cast<float>(digits.z * kRadix + digits.w) * scale(1);
  }
};

// A step's multiply() accumulates kStepInputs inputs, starting `input` after its Place.

struct NibbleStep : Int8Input {
  using Int8Input::Int8Input;

  struct Place : Offsets {
    __device__ Place(const RowLayout& layout, int first_input)
        : Offsets(layout, first_input, lane() % 8, (first_input + own_strip() * kStrip) / 2) {}
  };

  __device__ void multiply(Pair& sums, const Magnitudes& book, const Place& place, unsigned tile,
                           int input, int /*inputs*/) const {
    const Words upper = ldmatrix(tile + place.codes[0] + input / 2);
    const Words lower = ldmatrix(tile + place.codes[1] + input / 2);
    // Each half of the code book is looked up separately, and yields 0 for the other's codes.
    int4 halves[2] = {};
#pragma unroll
    for (int n = 0; n < 2 * kStepStrips; ++n) {
      const auto four = [&](unsigned codes) {
        return permute(book.words[n % 2 * 2], book.words[n % 2 * 2 + 1], codes);
      };
      const unsigned a = upper[n / 2] ^ n % 2 * 0x88888888;
      const unsigned b = lower[n / 2] ^ n % 2 * 0x88888888;
      mma_int8(halves[n % 2], {four(a), four(b), four(high_half(a)), four(high_half(b))},
               columns[n / 2]);
    }
    const auto [minus, plus] = halves;
    add(sums, {plus.x - minus.x, plus.y - minus.y, plus.z - minus.z, plus.w - minus.w}, place, tile,
        input);
  }
};

struct ByteStep : Int8Input {
  using Int8Input::Int8Input;

  struct Place : Offsets {
    __device__ Place(const RowLayout& layout, int first_input)
        : Offsets(layout, first_input, lane() / 4, first_input + lane() % 4 * kRun) {}
  };

  __device__ void multiply(Pair& sums, const Magnitudes& /*book*/, const Place& place,
                           unsigned tile, int input, int /*inputs*/) const {
    constexpr unsigned kSigns = 0x80808080;
    int4 digits{};
#pragma unroll
    for (int strip = 0; strip < kStepStrips; ++strip) {
      const auto a = load_shared<uint2>(tile + place.codes[0] + input + strip * kStrip);
      const auto b = load_shared<uint2>(tile + place.codes[1] + input + strip * kStrip);
      mma_int8(digits, {a.x ^ kSigns, b.x ^ kSigns, a.y ^ kSigns, b.y ^ kSigns}, columns[strip]);
    }
    add(sums, digits, place, tile, input);
  }
};

/// For unquantised matrices in the same launch. Here too columns stand for strips, two for each.
struct HalfStep : StepRun {
  uint4 run;

  __device__ explicit HalfStep(uint4 loaded) : run(loaded) {}

  struct Place {
    int lines[2];

    __device__ Place(const RowLayout& layout, int first_input) {
      for (int half = 0; half < 2; ++half)
        lines[half] =
            layout.line(lane() / 4 + half * 8) + (first_input + lane() % 4 * kRun) * sizeof(__half);
    }
  };

  __device__ void multiply(Pair& sums, const Magnitudes& /*book*/, const Place& place,
                           unsigned tile, int input, int inputs) const {
    Quad strips{};
#pragma unroll
    for (int strip = 0; strip < kStepStrips; ++strip) {
      const int first = input + strip * kStrip;
      if (first >= inputs) break;
      const auto a = load_shared<uint4>(tile + place.lines[0] + first * sizeof(__half));
      const auto b = load_shared<uint4>(tile + place.lines[1] + first * sizeof(__half));
      const uint4 right = strip == own_strip() ? run : uint4{};
      multiply_add(strips, {a.x, b.x, a.y, b.y}, {right.x, right.y});
      multiply_add(strips, {a.z, b.z, a.w, b.w}, {right.z, right.w});
    }
    sums[0] += strips[0];
    sums[1] += strips[2];
  }
};

}  // namespace godwit::cuda::hopper
