#include "backend/cuda/kernels/wkv7.cuh"

// RWKV-7's recurrence, token by token. Decode is one fused kernel, which passes over the state
// once. Prefill is three kernels, so that only the scan is serial in the tokens.

namespace godwit::cuda {
namespace {

/// A block for each head of each row. Its first warp computes the gates and the epilogue.
template <class Types, class State, int kThreads>
__global__ void __launch_bounds__(kThreads, kThreads > 64 ? 4 : 1)
    decode_kernel(StepView step, const __grid_constant__ Wkv7Args args) {
  __shared__ KeyVectors<kVectors7> vectors;
  __shared__ Floats<kHead> values;
  __shared__ Floats<kHead> reads;

  pdl_launch_dependents();
  const int row = blockIdx.y;
  const StepRow token = step.rows[row];
  if (token.length != 1) return pdl_wait();
  HeadState<State, kThreads> state(step, args.state, token.slot);

  const int own = threadIdx.x % kWarp * 2;
  const int channel = blockIdx.x * kHead + own;
  const WkvEpilogue<2> epilogue(args.norm, channel);
  Pair gate;
  float bonus;
  if (threadIdx.x < kWarp) {
    const GateWeights<2> weights(args.vectors, channel);
    pdl_wait();
    gate = load<2>(at<typename Types::Main>(args.gate, row, channel));
    const Gates<2> gates = compute_gates<Types>(args, weights, row, channel);
    bonus = gates.bonus;
    store(vectors.of[kReceptance].lane + own, gates.receptance);
    store(vectors.of[kDecay].lane + own, decay_of(gates));
    store(vectors.of[kKey].lane + own, gates.key);
    store(vectors.of[kRemoval].lane + own, gates.removal);
    store(vectors.of[kErase].lane + own, gates.erase);
    store(values.lane + own, gates.value);
  }
  __syncthreads();
  state.finish(vectors, values.lane, reads.lane);
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  store(args.out, row, channel,
        epilogue(load<2>(reads.lane + own), bonus, load<2>(values.lane + own), gate));
}

/// Called by a warp. A block reads its state only in the first part of its life, so in a large
/// batch it prefetches for the block that will start about half a wave later.
__device__ void prefetch_later_head(const StepView& step, const StatePart& state) {
  constexpr unsigned kFewestRows = 256;
  unsigned sm_count = 0;
  asm("mov.u32 %0, %%nsmid;" : "=r"(sm_count));
  const unsigned row = blockIdx.y + 4 * sm_count / gridDim.x + 1;
  if (gridDim.y < kFewestRows || row >= gridDim.y) return;
  if (const StepRow token = step.rows[row]; token.length == 1)
    Int16Head(state, token.slot).prefetch_lines();
}

/// The same for the int16 state.
template <class Types, int kWarps>
__global__ void __launch_bounds__(kWarps* kWarp, kWarps > 2 ? 3 : 10)
    int16_decode_kernel(StepView step, const __grid_constant__ Wkv7Args args) {
  pdl_launch_dependents();
  const int row = blockIdx.y;
  const StepRow token = step.rows[row];
  const int channel = blockIdx.x * kHead + 2 * lane_index();
  if (token.length != 1) return pdl_wait();
  const Int16Head head(args.state, token.slot);
  const int log_size = head.header().size;
  Int16Codes<kWarps> codes(head);
  if (kWarps == 2 && threadIdx.x >= kWarp) prefetch_later_head(step, args.state);
  const OpenLog log = codes.open_log(head, log_size);

  const WkvEpilogue<2> epilogue(args.norm, channel);
  Gates<2> gates{};
  Pair gate{};
  if (threadIdx.x < kWarp) {
    const GateWeights<2> weights(args.vectors, channel);
    pdl_wait();
    gate = load<2>(at<typename Types::Main>(args.gate, row, channel));
    gates = compute_gates<Types>(args, weights, row, channel);
  }
  advance(head, codes, log, gates, [&](Pair read) {
    store(args.out, row, channel, epilogue(read, gates.bonus, gates.value, gate));
  });
}

using DecodeKernel = void (*)(StepView, Wkv7Args);

template <class Types>
DecodeKernel decode_kernel_for(StateFormat format, bool many) {
  if (format == StateFormat::Int16)
    return many ? int16_decode_kernel<Types, 2> : int16_decode_kernel<Types, 8>;
  if (format == StateFormat::Fp16)
    return many ? decode_kernel<Types, __half, 64> : decode_kernel<Types, __half, 256>;
  return many ? decode_kernel<Types, float, 64> : decode_kernel<Types, float, 256>;
}

constexpr int kGateThreads = 256;

/// A thread's first channel, or -1 if it has none, in kernels with a warp per head and prefill row.
__device__ int prefill_channel(const StepView& step, const Wkv7Args& args) {
  const int channel = (blockIdx.y * kGateThreads + threadIdx.x) * 2;
  return step.rows[blockIdx.x].length > 1 && channel < args.out.width ? channel : -1;
}

/// The gates overwrite their inputs; `erase` overwrites the rate.
__global__ void __launch_bounds__(kGateThreads) gates_kernel(StepView step, const Wkv7Args args) {
  pdl_wait_and_launch();
  const int row = blockIdx.x;
  const int channel = prefill_channel(step, args);
  if (channel < 0) return;
  const Gates<2> gates = compute_gates<InputTypes<float, float>>(
      args, GateWeights<2>(args.vectors, channel), row, channel);
  store(at<float>(args.decay, row, channel), decay_of(gates));
  store(at<float>(args.key, row, channel), gates.key);
  store(at<float>(args.value, row, channel), gates.value);
  store(at<float>(args.scratch[0], row, channel), gates.removal);
  store(at<float>(args.rate, row, channel), gates.erase);
  if (channel % kHead == 0) *at<float>(args.bonuses, row, channel / kHead) = gates.bonus;
}

__global__ void __launch_bounds__(kGateThreads)
    epilogue_kernel(StepView step, const Wkv7Args args) {
  pdl_wait_and_launch();
  const int row = blockIdx.x;
  const int channel = prefill_channel(step, args);
  if (channel < 0) return;
  const auto pair = [&](const Rows& rows) { return load<2>(at<float>(rows, row, channel)); };
  const WkvEpilogue<2> epilogue(args.norm, channel);
  store(args.out, row, channel,
        epilogue(pair(args.scratch[1]), *at<float>(args.bonuses, row, channel / kHead),
                 pair(args.value), pair(args.gate)));
}

}  // namespace

void wkv7_decode(Queue queue, StepView step, int rows, const Wkv7Args& args) {
  const dim3 grid(args.out.width / kHead, rows);
  const bool many = is_large_batch(grid);
  const DecodeKernel kernel = with_input_types(args, [&](auto types) {
    return decode_kernel_for<decltype(types)>(args.state.format, many);
  });
  launch(queue, kernel, {.grid = grid, .threads = many ? 64U : 256U}, step, args);
}

void wkv7_serial(Queue queue, StepView step, const PrefillSize& size, const Wkv7Args& args) {
  const dim3 heads(size.token_rows, ceil_div(args.out.width, 2 * kGateThreads));
  launch(queue, gates_kernel, heads, kGateThreads, step, args);
  scan_prefill<kVectors7>(queue, step, size.runs,
                          {{args.receptance, args.decay, args.key, args.scratch[0], args.rate},
                           args.value,
                           args.scratch[1],
                           args.state});
  launch(queue, epilogue_kernel, heads, kGateThreads, step, args);
}

}  // namespace godwit::cuda
