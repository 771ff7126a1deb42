#include <algorithm>

#include "backend/cuda/kernels/heads.cuh"
#include "backend/cuda/kernels/int16_codes.cuh"
#include "backend/cuda/kernels/staged_head.cuh"

// Token-by-token prefill, for fp32 and for GPUs before sm_80, and decode for RWKV-5 and RWKV-6.

namespace godwit::cuda {
namespace {

constexpr int kThreads = 128;

/// blockIdx.x is the head, and blocks along y divide the prefill runs. The state stays in
/// registers. Tokens are loaded in tiles, the next while the current one is scanned.
template <int kVectors>
__global__ void __launch_bounds__(StagedHead::kThreads)
    prefill_kernel(StepView step, const __grid_constant__ HeadRows<kVectors> rows) {
  constexpr int kTile = 16;
  constexpr int kKeys = 8;
  constexpr int kLanes = kHead / kKeys;
  constexpr int kLoaders = StagedHead::kThreads / kTile;  // The threads that load one token.
  __shared__ KeyVectors<kVectors> vectors[kTile];
  __shared__ Floats<kHead> values[kTile];
  __shared__ StagedHead head;

  pdl_wait_and_launch();
  const int first_key = threadIdx.x % kLanes * kKeys;
  const int first_value = threadIdx.x / kLanes * 2;
  const int loaded_token = threadIdx.x / kLoaders;
  const int loaded_column = threadIdx.x % kLoaders * 4;
  static_assert(StagedHead::kThreads / kLanes * 2 == kHead && kLoaders * 4 == kHead);

  for (int n = step.counts->decode_rows + blockIdx.y; n < step.counts->runs; n += gridDim.y) {
    const PrefillRun run(step, n);
    Floats<kKeys> state[2];
    head.read(rows.state, run.slot);
#pragma unroll
    for (int i = 0; i < 2 * kKeys; ++i)
      state[i / kKeys][i % kKeys] = head(first_key + i % kKeys, first_value + i / kKeys);

    KeyVectors<kVectors, 4> next;
    Quad next_value;
    const auto fetch = [&](int tile) {
      const int row = min(tile + loaded_token, run.end - 1);
      const int channel = blockIdx.x * kHead + loaded_column;
      for (int v = 0; v < kVectors; ++v)
        next.of[v] = load<4>(at<float>(rows.keys[v], row, channel));
      next_value = load<4>(at<float>(rows.value, row, channel));
    };

    fetch(run.first);
    for (int tile = run.first; tile < run.end; tile += kTile) {
      __syncthreads();
      for (int v = 0; v < kVectors; ++v)
        store(vectors[loaded_token].of[v].lane + loaded_column, next.of[v]);
      store(values[loaded_token].lane + loaded_column, next_value);
      __syncthreads();
      if (tile + kTile < run.end) fetch(tile + kTile);

#pragma unroll 4
      for (int t = 0; t < min(kTile, run.end - tile); ++t) {
        const auto token = vectors[t].template share<kKeys>(first_key);
        Pair read;
        for (int v = 0; v < 2; ++v) read[v] = advance(state[v], token, values[t][first_value + v]);
        if (first_key == 0)
          store(at<float>(rows.out, tile + t, blockIdx.x * kHead + first_value), read);
      }
    }

#pragma unroll
    for (int i = 0; i < 2 * kKeys; ++i)
      head(first_key + i % kKeys, first_value + i / kKeys) = state[i / kKeys][i % kKeys];
    head.write(rows.state, run.slot);
    __syncthreads();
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

/// The same for the int16 state.
template <int kWarps>
__global__ void __launch_bounds__(kWarps* kWarp, 20 / kWarps)
    int16_decode_kernel(StepView step, const __grid_constant__ Scan6Args args) {
  pdl_launch_dependents();
  const int row = blockIdx.y;
  const StepRow token = step.rows[row];
  if (token.length != 1) return pdl_wait();
  const Int16Head head(args.state, token.slot);
  Int16Codes<kWarps> codes(head);
  const OpenLog log = codes.open_log(head, head.header().size);

  const int channel = blockIdx.x * kHead + 2 * lane_index();
  const auto input = [&](const Rows& rows) { return load<2>(at<float>(rows, row, channel)); };
  const Pair bonus = load<2>(args.bonus + channel);
  pdl_wait();
  const Pair receptance = input(args.receptance);
  const Pair decay = input(args.decay), key = input(args.key), value = input(args.value);
  Pair reads[] = {receptance};
  codes.multiply(log, reads);
  if (threadIdx.x >= kWarp) return;
  log.append(head, {decay, {{}, key, {}, value}});
  const float share = dot(receptance, {bonus[0] * key[0], bonus[1] * key[1]});
  for (int i = 0; i < 2; ++i) reads[0][i] += share * value[i];
  store(at<float>(args.out, row, channel), reads[0]);
}

HeadRows<kVectors6> rows_of(const Scan6Args& args) {
  return {{args.receptance, args.decay, args.key, {.data = const_cast<float*>(args.bonus)}},
          args.value,
          args.out,
          args.state};
}

}  // namespace

template <int kVectors>
void scan_prefill(Queue queue, StepView step, int runs, const HeadRows<kVectors>& rows) {
  const int heads = rows.out.width / kHead;
  // Enough blocks to fill a GPU if there are many runs, and few enough to cost nothing if not. No
  // PDL: launched early, a few long blocks would crowd onto the first SMs to fall idle.
  launch({queue.stream}, prefill_kernel<kVectors>,
         dim3(heads, std::min(runs, ceil_div(512, heads))), StagedHead::kThreads, step, rows);
}

template void scan_prefill(Queue, StepView, int, const HeadRows<kVectors7>&);

void scan6_decode(Queue queue, StepView step, int rows, const Scan6Args& args) {
  const dim3 grid(args.out.width / kHead, rows);
  if (args.state.format != StateFormat::Int16) {
    launch(queue,
           args.state.format == StateFormat::Fp16 ? decode_kernel<__half> : decode_kernel<float>,
           {.grid = grid, .threads = kThreads}, step, rows_of(args));
  } else if (is_large_batch(grid)) {
    launch(queue, int16_decode_kernel<2>, {.grid = grid, .threads = 2 * kWarp}, step, args);
  } else {
    launch(queue, int16_decode_kernel<8>, {.grid = grid, .threads = 8 * kWarp}, step, args);
  }
}

void scan6_serial(Queue queue, StepView step, int runs, const Scan6Args& args) {
  scan_prefill(queue, step, runs, rows_of(args));
}

}  // namespace godwit::cuda
