#include <algorithm>

#include "backend/cuda/kernels/state.cuh"

// The fused layer norm, token shift and mixes that open each half of a layer. A block holds kRows
// whole rows in registers, and the row before them.
//
// The block with a run's first row also normalises the run's last row, which becomes the state. So
// the thread that reads a part of the state is the one that replaces it, and there is no race.

namespace godwit::cuda {
namespace {

constexpr int kShare = 8;  // A thread's columns.
constexpr int kMostThreads = NormShiftMixArgs::kMostWidth / kShare;
constexpr int kMostMixes = NormShiftMixArgs::kMostMixes;
using Share = Floats<kShare>;

class Normaliser {
 public:
  /// Threads past the end of the row load its last columns, and contribute nothing.
  __device__ explicit Normaliser(const NormShiftMixArgs& args)
      : in_(args.in),
        column_(min(threadIdx.x * kShare, in_.stride - kShare)),
        count_(in_.width - threadIdx.x * kShare),
        weight_(load<kShare>(args.norm.weight + column_)),
        bias_(load<kShare>(args.norm.bias + column_)),
        epsilon_(args.norm.epsilon),
        per_column_(1 / static_cast<float>(in_.width)) {}

  [[nodiscard]] __device__ int column() const { return column_; }
  [[nodiscard]] __device__ bool has_columns() const { return count_ > 0; }

  /// Called by the whole block.
  template <int kCount>
  __device__ void operator()(const int (&rows)[kCount], Share (&values)[kCount]) const {
    Floats<2 * kCount> sums{};
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      // Subtract a pivot near the mean, or the one-pass variance could cancel.
      const Quad first = load<4>(at<float>(in_, rows[n]));
      const float pivot = (first[0] + first[1] + first[2] + first[3]) / 4;
      values[n] = load<kShare>(at<float>(in_, rows[n], column_));
      for (int i = 0; i < kShare; ++i) {
        values[n][i] = i < count_ ? values[n][i] - pivot : 0;
        sums[2 * n] += values[n][i];
        sums[2 * n + 1] += values[n][i] * values[n][i];
      }
    }
    sums = block_sum(sums);
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      const float mean = sums[2 * n] * per_column_;
      const float scale = rsqrtf(fabsf(sums[2 * n + 1] * per_column_ - mean * mean) + epsilon_);
      for (int i = 0; i < kShare; ++i)
        values[n][i] = (values[n][i] - mean) * scale * weight_[i] + bias_[i];
    }
  }

 private:
  Rows in_;
  int column_, count_;
  Share weight_, bias_;
  float epsilon_, per_column_;
};

/// kBefore is 0 for decode only, where every run is one row. kParts is the most of any output.
template <int kRows, int kBefore, int kParts>
__global__ void __launch_bounds__(kMostThreads)
    mix_kernel(StepView step, int row_count, const __grid_constant__ NormShiftMixArgs args) {
  pdl_launch_dependents();
  const Normaliser normalise(args);
  const int column = normalise.column();
  const int first_row = blockIdx.x * kRows;
  int rows[kBefore + kRows];
  for (int n = 0; n < kBefore + kRows; ++n)
    rows[n] = max(min(first_row + n - kBefore, row_count - 1), 0);

  StepRow tokens[kRows];
  Share previous[kRows];
#pragma unroll
  for (int n = 0; n < kRows; ++n) {
    tokens[n] = first_row + n < row_count ? step.rows[first_row + n] : StepRow{};
    if (tokens[n].length > 0 && tokens[n].position == 0)
      previous[n] = load<kShare>(at(args.state, tokens[n].slot) + column);
  }
  // Few rows are latency-bound, so load every vector early. Many rows are short of registers.
  constexpr int kEarly = kRows == 1 ? kMostMixes : 1;
  Share amounts[kMostMixes];
#pragma unroll
  for (int m = 0; m < kEarly; ++m) {
    if (m < args.mixes) amounts[m] = load<kShare>(args.amounts[m] + column);
  }
  pdl_wait();

  Share current[kBefore + kRows];
  normalise(rows, current);
  if (normalise.has_columns()) {
#pragma unroll
    for (int n = 0; n < kRows; ++n) {
      if (kBefore > 0 && tokens[n].position > 0) previous[n] = current[n];
      if (tokens[n].length == 1)
        store(at(args.state, tokens[n].slot) + column, current[kBefore + n]);
    }
    if (args.gain != nullptr) {
      const Share gain = load<kShare>(args.gain + column);
#pragma unroll
      for (int n = 0; n < kRows * kShare; ++n) {
        current[kBefore + n / kShare][n % kShare] *= gain[n % kShare];
        previous[n / kShare][n % kShare] *= gain[n % kShare];
      }
    }
#pragma unroll
    for (int m = 0; m < kMostMixes; ++m) {
      if (m >= args.mixes) break;
      if (m + kEarly < min(args.mixes, kMostMixes))
        amounts[m + kEarly] = load<kShare>(args.amounts[m + kEarly] + column);
#pragma unroll
      for (int n = 0; n < kRows; ++n) {
        Share mixed;
        for (int i = 0; i < kShare; ++i)
          mixed[i] = mix(current[kBefore + n][i], previous[n][i], amounts[m][i]);
        if (tokens[n].length == 0) continue;
        kParts == 1 ? store(args.outs[m], first_row + n, column, mixed)
                    : store_parts(args.outs[m], first_row + n, column, mixed);
      }
    }
  }

#pragma unroll 1
  for (int row = first_row; kBefore > 0 && row < min(first_row + kRows, row_count); ++row) {
    const StepRow token = step.rows[row];
    if (token.length <= 1 || token.position > 0) continue;
    Share last[1];
    normalise({row + token.length - 1}, last);
    if (normalise.has_columns()) store(at(args.state, token.slot) + column, last[0]);
  }
}

template <int kParts>
auto mix_kernel_for(bool prefill, bool many) {
  return prefill ? (many ? mix_kernel<4, 1, kParts> : mix_kernel<1, 1, kParts>)
                 : (many ? mix_kernel<4, 0, kParts> : mix_kernel<1, 0, kParts>);
}

}  // namespace

void norm_shift_mix(Queue queue, StepView step, const StepInfo& info,
                    const NormShiftMixArgs& args) {
  const int rows = info.token_rows();
  const bool prefill = info.prefill_rows > 0;
  bool many = rows * args.in.width > 1 << 20;
  const bool in_parts = std::ranges::max(args.outs, {}, &Rows::parts).parts > 1;
  launch(queue, (in_parts ? mix_kernel_for<2> : mix_kernel_for<1>)(prefill, many),
         {.grid = dim3(ceil_div(rows, many ? 4 : 1)),
          .threads = dim3(round_up(ceil_div(args.in.width, kShare), kWarp)),
          .cached = many},
         step, rows, args);
}

}  // namespace godwit::cuda
