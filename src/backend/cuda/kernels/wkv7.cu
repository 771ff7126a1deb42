#include <algorithm>

#include "backend/cuda/kernels/common.cuh"

// RWKV-7's recurrence. A decoding row takes one kernel, which touches its state once. Prompt rows
// take three, so that only the scan itself is serial in the tokens.

namespace godwit::cuda {
namespace {

constexpr int kHead = kFusedHeadSize;

/// One token's inputs to the scan, for the two channels of a head that a lane has.
struct Gates {
  Pair decay, key, value, removal, erase;
};

__device__ Pair pair(const Rows& rows, int row, int channel) {
  return load<2>(at<float>(rows, row, channel));
}

/// For a whole warp.
__device__ Gates open_gates(const Wkv7Args& args, int row, int channel) {
  const Pair key = pair(args.key, row, channel);
  const Pair decay = pair(args.decay, row, channel);
  const Pair rate = pair(args.rate, row, channel);
  const Pair decay_bias = load<2>(args.decay_bias + channel);
  const Pair rate_bias = load<2>(args.rate_bias + channel);
  const Pair removal_scale = load<2>(args.removal_scale + channel);
  const Pair key_rate = load<2>(args.key_rate + channel);
  Gates gates;
  gates.value = pair(args.value, row, channel);
  if (args.value_mix.data == nullptr) {
    store(at<float>(args.first_value, row, channel), gates.value);
  } else {
    const Pair first = pair(args.first_value, row, channel);
    const Pair amount = pair(args.value_mix, row, channel);
    const Pair bias = load<2>(args.value_bias + channel);
    for (int i = 0; i < 2; ++i)
      gates.value[i] = mix(gates.value[i], first[i], sigmoid(amount[i] + bias[i]));
  }
  for (int i = 0; i < 2; ++i) gates.removal[i] = key[i] * removal_scale[i];
  const float squares =
      warp_sum(gates.removal[0] * gates.removal[0] + gates.removal[1] * gates.removal[1]);
  const float scale = activate(Activation::InverseLength, squares);
  for (int i = 0; i < 2; ++i) {
    const float a = sigmoid(rate[i] + rate_bias[i]);
    gates.decay[i] = expf(kDecayScale * sigmoid(decay[i] + decay_bias[i]));
    gates.key[i] = key[i] * mix(1, a, key_rate[i]);
    gates.removal[i] *= scale;
    gates.erase[i] = -gates.removal[i] * a;
  }
  return gates;
}

/// What follows the scan, as far as it does not depend on it: out = normalised * gain + offset.
struct Closing {
  Pair gain, offset;
};

__device__ Closing prepare_closing(const Wkv7Args& args, int row, int channel, Pair key,
                                   Pair value) {
  const Pair receptance = pair(args.receptance, row, channel);
  const Pair gate = pair(args.gate, row, channel);
  const Pair factor = load<2>(args.bonus + channel);
  const Pair weight = load<2>(args.norm.weight + channel);
  const Pair bias = load<2>(args.norm.bias + channel);
  const float bonus =
      warp_sum(receptance[0] * key[0] * factor[0] + receptance[1] * key[1] * factor[1]);
  Closing closing;
  for (int i = 0; i < 2; ++i) {
    closing.gain[i] = weight[i] * gate[i];
    closing.offset[i] = (bias[i] + bonus * value[i]) * gate[i];
  }
  return closing;
}

__device__ void close(const Wkv7Args& args, int row, int channel, const Closing& closing, Pair y) {
  const float mean = warp_sum(y[0] + y[1]) / kHead;
  for (int i = 0; i < 2; ++i) y[i] -= mean;
  const float scale = rsqrtf(warp_sum(y[0] * y[0] + y[1] * y[1]) / kHead + args.norm.epsilon);
  for (int i = 0; i < 2; ++i) y[i] = y[i] * scale * closing.gain[i] + closing.offset[i];
  store(args.out, row, channel, y);
}

/// The per-key vectors of one token, as the scan reads them from shared memory.
struct KeyVectors {
  alignas(16) float receptance[kHead];
  float decay[kHead];
  float key[kHead];
  float removal[kHead];
  float erase[kHead];
};

__device__ float dot(const Quad& a, const Quad& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}

/// Advances a thread's share of the state by a token: for each of kValues values, kQuads quads of
/// keys, of which kLanes neighbouring threads together hold all.
template <int kLanes, int kValues, int kQuads>
__device__ Floats<kValues> advance(Quad (&state)[kValues][kQuads], const KeyVectors& token,
                                   const Floats<kValues>& value) {
  static_assert(kLanes * kQuads * 4 == kHead);
  const auto quad = [](const float* vector, int q) {
    return load<4>(vector + (q * kLanes + threadIdx.x % kLanes) * 4);
  };
  Floats<kValues> removed{};
  Floats<kValues> read{};
#pragma unroll
  for (int q = 0; q < kQuads; ++q) {
    const Quad removal = quad(token.removal, q);
    for (int v = 0; v < kValues; ++v) removed[v] += dot(removal, state[v][q]);
  }
  for (int v = 0; v < kValues; ++v) removed[v] = warp_sum<kLanes>(removed[v]);
#pragma unroll
  for (int q = 0; q < kQuads; ++q) {
    const Quad decay = quad(token.decay, q);
    const Quad key = quad(token.key, q);
    const Quad erase = quad(token.erase, q);
    const Quad receptance = quad(token.receptance, q);
    for (int v = 0; v < kValues; ++v) {
      Quad& s = state[v][q];
      for (int i = 0; i < 4; ++i)
        s[i] = fmaf(erase[i], removed[v], fmaf(decay[i], s[i], key[i] * value[v]));
      read[v] += dot(receptance, s);
    }
  }
  for (int v = 0; v < kValues; ++v) read[v] = warp_sum<kLanes>(read[v]);
  return read;
}

constexpr int kDecodeThreads = 256;

/// A block for each head of each row.
__global__ void __launch_bounds__(kDecodeThreads)
    decode_kernel(StepView step, const Wkv7Args args) {
  constexpr int kLanes = 16;
  constexpr int kValues = kHead * kLanes / kDecodeThreads;
  __shared__ KeyVectors vectors;
  __shared__ alignas(16) float values[kHead];  // Then the scan's output.

  await_inputs();
  const int row = blockIdx.y;
  const StepRow token = step.rows[row];
  if (token.length != 1) return;
  const int first_value = threadIdx.x / kLanes * kValues;
  float* kept = at(args.state, token.slot) + (blockIdx.x * kHead + first_value) * kHead +
                threadIdx.x % kLanes * 4;
  Quad state[kValues][1];
  for (int v = 0; v < kValues; ++v) state[v][0] = load<4>(kept + v * kHead);

  const bool gatekeeper = threadIdx.x < kWarp;
  const int own = threadIdx.x * 2;
  const int channel = blockIdx.x * kHead + own;
  Closing closing{};
  if (gatekeeper) {
    const Gates gates = open_gates(args, row, channel);
    closing = prepare_closing(args, row, channel, gates.key, gates.value);
    store(vectors.receptance + own, pair(args.receptance, row, channel));
    store(vectors.decay + own, gates.decay);
    store(vectors.key + own, gates.key);
    store(vectors.removal + own, gates.removal);
    store(vectors.erase + own, gates.erase);
    store(values + own, gates.value);
  }
  __syncthreads();

  const Floats<kValues> read = advance<kLanes>(state, vectors, load<kValues>(values + first_value));
  for (int v = 0; v < kValues; ++v) store(kept + v * kHead, state[v][0]);
  __syncwarp();
  if (threadIdx.x % kLanes == 0) store(values + first_value, read);
  __syncthreads();
  if (gatekeeper) close(args, row, channel, closing, load<2>(values + own));
}

constexpr int kGateThreads = 256;

/// The channels of a thread in the kernels that have a warp for each head of each prompt row, or
/// -1.
__device__ int prompt_channel(const StepView& step, const Wkv7Args& args) {
  const int channel = (blockIdx.y * kGateThreads + threadIdx.x) * 2;
  return step.rows[blockIdx.x].length > 1 && channel < args.out.width ? channel : -1;
}

/// The gates take the place of their inputs, with `erase` in that of the rate.
__global__ void __launch_bounds__(kGateThreads) open_kernel(StepView step, const Wkv7Args args) {
  await_inputs();
  const int row = blockIdx.x;
  const int channel = prompt_channel(step, args);
  if (channel < 0) return;
  const Gates gates = open_gates(args, row, channel);
  store(at<float>(args.decay, row, channel), gates.decay);
  store(at<float>(args.key, row, channel), gates.key);
  store(at<float>(args.value, row, channel), gates.value);
  store(at<float>(args.removal, row, channel), gates.removal);
  store(at<float>(args.rate, row, channel), gates.erase);
}

__global__ void __launch_bounds__(kGateThreads) close_kernel(StepView step, const Wkv7Args args) {
  await_inputs();
  const int row = blockIdx.x;
  const int channel = prompt_channel(step, args);
  if (channel < 0) return;
  const Closing closing = prepare_closing(args, row, channel, pair(args.key, row, channel),
                                          pair(args.value, row, channel));
  close(args, row, channel, closing, pair(args.scanned, row, channel));
}

constexpr int kScanThreads = 128;
constexpr int kScanValues = 32;  // A head's values are independent, so two blocks share them.

/// The state stays in registers. Tokens come in tiles, the next loading while this one is scanned.
/// Blocks along y share out the prompt runs.
__global__ void __launch_bounds__(kScanThreads) scan_kernel(StepView step, const Wkv7Args args) {
  constexpr int kTile = 16;
  constexpr int kLanes = 8;
  constexpr int kQuads = 2;
  __shared__ KeyVectors vectors[kTile];
  __shared__ alignas(16) float values[kTile][kScanValues];

  await_inputs();
  const int block_channel = blockIdx.x * kScanValues;
  const int head_channel = block_channel / kHead * kHead;
  const int lane = threadIdx.x % kLanes;
  const int team = threadIdx.x / kLanes;  // It loads one token of a tile, and scans two values.
  static_assert(kScanThreads / kLanes == kTile && kTile * 2 == kScanValues);

  for (int run = step.counts->decode_rows + blockIdx.y; run < step.counts->runs; run += gridDim.y) {
    const int first = step.runs[run];
    const int end = first + step.rows[first].length;
    float* kept =
        at(args.state, step.rows[first].slot) + (block_channel + team * 2) * kHead + lane * 4;
    Quad state[2][kQuads];
    for (int v = 0; v < 2; ++v) {
      for (int q = 0; q < kQuads; ++q) state[v][q] = load<4>(kept + v * kHead + q * kLanes * 4);
    }

    Quad next[kQuads][5];
    Quad next_value;
    const auto fetch = [&](int tile) {
      const int row = min(tile + team, end - 1);
      for (int q = 0; q < kQuads; ++q) {
        const int channel = head_channel + (q * kLanes + lane) * 4;
        next[q][0] = load<4>(at<float>(args.receptance, row, channel));
        next[q][1] = load<4>(at<float>(args.decay, row, channel));
        next[q][2] = load<4>(at<float>(args.key, row, channel));
        next[q][3] = load<4>(at<float>(args.removal, row, channel));
        next[q][4] = load<4>(at<float>(args.rate, row, channel));
      }
      next_value = load<4>(at<float>(args.value, row, block_channel + lane * 4));
    };

    fetch(first);
    for (int tile = first; tile < end; tile += kTile) {
      __syncthreads();
      for (int q = 0; q < kQuads; ++q) {
        const int key = (q * kLanes + lane) * 4;
        store(vectors[team].receptance + key, next[q][0]);
        store(vectors[team].decay + key, next[q][1]);
        store(vectors[team].key + key, next[q][2]);
        store(vectors[team].removal + key, next[q][3]);
        store(vectors[team].erase + key, next[q][4]);
      }
      store(values[team] + lane * 4, next_value);
      __syncthreads();
      if (tile + kTile < end) fetch(tile + kTile);

      const auto scan_token = [&](int t) {
        const Pair read = advance<kLanes>(state, vectors[t], load<2>(values[t] + team * 2));
        if (lane == 0) store(at<float>(args.scanned, tile + t, block_channel + team * 2), read);
      };
      if (tile + kTile <= end) {
#pragma unroll
        for (int t = 0; t < kTile; ++t) scan_token(t);
      } else {
        for (int t = 0; t < end - tile; ++t) scan_token(t);
      }
    }

    for (int v = 0; v < 2; ++v) {
      for (int q = 0; q < kQuads; ++q) store(kept + v * kHead + q * kLanes * 4, state[v][q]);
    }
  }
}

}  // namespace

void wkv7(Queue queue, StepView step, const StepInfo& info, const Wkv7Args& args) {
  const int width = args.out.width;
  launch(queue, decode_kernel, dim3(width / kHead, info.decode_rows), kDecodeThreads, step, args);
  if (info.prompt_rows == 0) return;

  // Enough blocks to fill a GPU if there are many runs, and few enough to cost nothing if not.
  const int columns = width / kScanValues;
  const int run_blocks = std::clamp(1024 / columns, 1, info.prompt_rows / 2);
  const dim3 heads(info.token_rows(), ceil_div(width, 2 * kGateThreads));
  launch(queue, open_kernel, heads, kGateThreads, step, args);
  // Started early, its few long blocks would crowd onto whichever multiprocessors fall idle first.
  launch({queue.stream}, scan_kernel, dim3(columns, run_blocks), kScanThreads, step, args);
  launch(queue, close_kernel, heads, kGateThreads, step, args);
}

}  // namespace godwit::cuda
