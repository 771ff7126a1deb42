#include <algorithm>

#include "backend/cuda/kernels/heads.cuh"

// Token-by-token prefill, and decode for RWKV-5 and RWKV-6. Their decays can be arbitrarily close
// to 0, so RWKV-7's chunked form would overflow fp16.

namespace godwit::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kScanValues = 32;  // Values are independent, so two blocks split a head.

/// The state stays in registers. Tokens are loaded in tiles, the next while the current one is
/// scanned. Blocks along y divide the prefill runs.
template <int kVectors>
__global__ void __launch_bounds__(kThreads)
    prefill_kernel(StepView step, const __grid_constant__ HeadRows<kVectors> rows) {
  constexpr int kTile = 16;
  constexpr int kKeys = 8;
  constexpr int kLanes = kHead / kKeys;
  __shared__ KeyVectors<kVectors> vectors[kTile];
  __shared__ alignas(16) float values[kTile][kScanValues];

  pdl_wait_and_launch();
  const int block_channel = blockIdx.x * kScanValues;
  const int lane = threadIdx.x % kLanes;
  const int team = threadIdx.x / kLanes;  // It loads one token of a tile, and scans two values.
  const int first_key = lane * kKeys;
  const auto index_of = [&](int v, int i) {
    return (block_channel + team * 2 + v) * kHead + first_key + i;
  };
  static_assert(kThreads / kLanes == kTile && kTile * 2 == kScanValues);

  for (int n = step.counts->decode_rows + blockIdx.y; n < step.counts->runs; n += gridDim.y) {
    const PrefillRun run(step, n);
    Floats<kKeys> state[2];
#pragma unroll
    for (int i = 0; i < 2 * kKeys; ++i)
      state[i / kKeys][i % kKeys] = get(rows.state, run.slot, index_of(i / kKeys, i % kKeys));

    KeyVectors<kVectors, kKeys> next;
    Quad next_value;
    const auto fetch = [&](int tile) {
      const int row = min(tile + team, run.end - 1);
      const int channel = block_channel / kHead * kHead + first_key;
      for (int v = 0; v < kVectors; ++v)
        next.of[v] = load<kKeys>(at<float>(rows.keys[v], row, channel));
      next_value = load<4>(at<float>(rows.value, row, block_channel + lane * 4));
    };

    Pair read;
    fetch(run.first);
    for (int tile = run.first; tile < run.end; tile += kTile) {
      __syncthreads();
      for (int v = 0; v < kVectors; ++v) store(vectors[team].of[v].lane + first_key, next.of[v]);
      store(values[team] + lane * 4, next_value);
      __syncthreads();
      if (tile + kTile < run.end) fetch(tile + kTile);

#pragma unroll 4
      for (int t = 0; t < min(kTile, run.end - tile); ++t) {
        const auto token = vectors[t].template share<kKeys>(first_key);
        for (int v = 0; v < 2; ++v) read[v] = advance(state[v], token, values[t][team * 2 + v]);
        if (lane == 0) store(at<float>(rows.out, tile + t, block_channel + team * 2), read);
      }
    }

#pragma unroll
    for (int i = 0; i < 2 * kKeys; ++i) {
      put(rows.state, run.slot, index_of(i / kKeys, i % kKeys), state[i / kKeys][i % kKeys],
          Dither(read[i / kKeys]));
    }
  }
}

/// A block for each head of each row.
template <class State>
__global__ void __launch_bounds__(kThreads)
    decode_kernel(StepView step, const __grid_constant__ HeadRows<kVectors6> rows) {
  __shared__ KeyVectors<kVectors6> vectors;
  __shared__ Floats<kHead> values;

  pdl_launch_dependents();
  const int row = blockIdx.y;
  const StepRow token = step.rows[row];
  if (token.length != 1) return pdl_wait();
  HeadState<State, kThreads> state(step, rows.state, token.slot);
  pdl_wait();
  if (const int own = threadIdx.x; own < kHead) {
    const int channel = blockIdx.x * kHead + own;
    for (int v = 0; v < kVectors6; ++v) vectors.of[v][own] = *at<float>(rows.keys[v], row, channel);
    values[own] = *at<float>(rows.value, row, channel);
  }
  __syncthreads();
  state.finish(vectors, values.lane, at<float>(rows.out, row, blockIdx.x * kHead));
}

}  // namespace

template <int kVectors>
void scan_prefill(Queue queue, StepView step, int runs, const HeadRows<kVectors>& rows) {
  const int columns = rows.out.width / kScanValues;
  // Enough blocks to fill a GPU if there are many runs, and few enough to cost nothing if not. No
  // PDL: launched early, a few long blocks would crowd onto the first SMs to fall idle.
  launch({queue.stream}, prefill_kernel<kVectors>,
         dim3(columns, std::min(runs, ceil_div(1024, columns))), kThreads, step, rows);
}

template void scan_prefill(Queue, StepView, int, const HeadRows<kVectors7>&);

void scan6_by_head(Queue queue, StepView step, int decode_rows, int prefill_runs,
                   const Scan6Args& args) {
  const HeadRows<kVectors6> rows{
      {args.receptance, args.decay, args.key, {.data = const_cast<float*>(args.bonus)}},
      args.value,
      args.out,
      args.state};
  launch(queue, args.state.half ? decode_kernel<__half> : decode_kernel<float>,
         {.grid = dim3(args.out.width / kHead, decode_rows), .threads = kThreads}, step, rows);
  scan_prefill(queue, step, prefill_runs, rows);
}

}  // namespace godwit::cuda
