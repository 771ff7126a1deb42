#include "backend/cuda/kernels/staged_head.cuh"

// The recurrences as primitives, for any head size, and copies of the state. blockIdx.x is the run.

namespace godwit::cuda {
namespace {

constexpr int kThreads = 128;

struct RunRows {
  int first = 0;
  int end = 0;
  int slot = 0;
};

/// The run of this block, which is empty in a padding block.
__device__ RunRows own_run(const StepView& step) {
  if (static_cast<int>(blockIdx.x) >= step.counts->runs) return {};
  const int first = step.runs[blockIdx.x];
  return {first, first + step.rows[first].length, step.rows[first].slot};
}

__device__ int own_index() { return blockIdx.y * blockDim.x + threadIdx.x; }
dim3 grid_for(int runs, int threads) { return dim3(runs, ceil_div(threads, kThreads)); }

__global__ void scan4_kernel(StepView step, const Scan4Args args) {
  pdl_wait_and_launch();
  const RunRows run = own_run(step);
  const int channel = own_index();
  if (run.end == 0 || channel >= args.out.width) return;
  const float log_decay = args.log_decay[channel];
  const float bonus = args.bonus[channel];
  float numerator = at(args.numerator, run.slot)[channel];
  float denominator = at(args.denominator, run.slot)[channel];
  float exponent = at(args.exponent, run.slot)[channel];

  // Loading a few tokens at once keeps the memory's latency out of the recurrence.
  constexpr int kAhead = 8;
  for (int tile = run.first; tile < run.end; tile += kAhead) {
    float keys[kAhead];
    float values[kAhead];
#pragma unroll
    for (int t = 0; t < kAhead; ++t) {
      keys[t] = *at<float>(args.key, min(tile + t, run.end - 1), channel);
      values[t] = *at<float>(args.value, min(tile + t, run.end - 1), channel);
    }
#pragma unroll
    for (int t = 0; t < kAhead; ++t) {
      if (tile + t >= run.end) break;
      float top = fmaxf(exponent, bonus + keys[t]);
      float past = expf(exponent - top);
      float present = expf(bonus + keys[t] - top);
      put(args.out, tile + t, channel,
          (past * numerator + present * values[t]) / (past * denominator + present));

      top = fmaxf(exponent + log_decay, keys[t]);
      past = expf(exponent + log_decay - top);
      present = expf(keys[t] - top);
      numerator = past * numerator + present * values[t];
      denominator = past * denominator + present;
      exponent = top;
    }
  }
  at(args.numerator, run.slot)[channel] = numerator;
  at(args.denominator, run.slot)[channel] = denominator;
  at(args.exponent, run.slot)[channel] = exponent;
}

constexpr int kScan6Lanes = 16;

/// A team of lanes for each value, with its state in registers. Keys are independent here, so a
/// head of more than 64 takes further passes, which add to the output.
__global__ void scan6_kernel(StepView step, const Scan6Args args) {
  constexpr int kKeys = 4;
  constexpr int kAhead = 4;
  pdl_wait_and_launch();
  const RunRows run = own_run(step);
  if (run.end == 0) return;
  const int size = args.head_size;
  const int lane = threadIdx.x % kScan6Lanes;
  const bool real =
      own_index() / kScan6Lanes < args.out.width;  // The rest only join in the shuffles.
  const int channel = real ? own_index() / kScan6Lanes : 0;
  const int head = channel / size * size;

  for (int pass = 0; pass < size; pass += kKeys * kScan6Lanes) {
    const auto key_of = [&](int i) { return pass + i * kScan6Lanes + lane; };
    const auto own = [&](const float* of_head) {
      Floats<kKeys> values;
      for (int i = 0; i < kKeys; ++i) values[i] = real && key_of(i) < size ? of_head[key_of(i)] : 0;
      return values;
    };
    const Floats<kKeys> bonus = own(args.bonus + head);
    Floats<kKeys> state;
    for (int i = 0; i < kKeys; ++i)
      state[i] =
          real && key_of(i) < size ? get(args.state, run.slot, channel * size + key_of(i)) : 0;
    float read = 0;

    for (int tile = run.first; tile < run.end; tile += kAhead) {
      Floats<kKeys> receptance[kAhead];
      Floats<kKeys> decay[kAhead];
      Floats<kKeys> key[kAhead];
      float value[kAhead];
#pragma unroll
      for (int t = 0; t < kAhead; ++t) {
        if (tile + t >= run.end) break;
        receptance[t] = own(at<float>(args.receptance, tile + t, head));
        decay[t] = own(at<float>(args.decay, tile + t, head));
        key[t] = own(at<float>(args.key, tile + t, head));
        value[t] = *at<float>(args.value, tile + t, channel);
      }
#pragma unroll
      for (int t = 0; t < kAhead; ++t) {
        if (tile + t >= run.end) break;
        read = 0;
        for (int i = 0; i < kKeys; ++i) {
          const float fresh = key[t][i] * value[t];
          read += receptance[t][i] * (bonus[i] * fresh + state[i]);
          state[i] = decay[t][i] * state[i] + fresh;
        }
        read = warp_sum<kScan6Lanes>(read);
        if (real && lane == 0)
          put(args.out, tile + t, channel,
              pass > 0 ? get(args.out, tile + t, channel) + read : read);
      }
    }
    for (int i = 0; i < kKeys; ++i) {
      if (real && key_of(i) < size)
        put(args.state, run.slot, channel * size + key_of(i), state[i], Dither(read));
    }
  }
}

/// A thread for each value, with the state in memory.
__global__ void scan7_kernel(StepView step, const Scan7Args args) {
  pdl_wait_and_launch();
  const RunRows run = own_run(step);
  const int channel = own_index();
  if (channel >= args.out.width) return;
  const int size = args.head_size;
  const int head = channel / size * size;
  const auto state = [&](int i) { return get(args.state, run.slot, channel * size + i); };
  for (int row = run.first; row < run.end; ++row) {
    float removed = 0;
    for (int i = 0; i < size; ++i) removed += get(args.removal, row, head + i) * state(i);
    const float value = get(args.value, row, channel);
    float read = 0;
    for (int i = 0; i < size; ++i) {
      const auto of = [&](const Rows& rows) { return get(rows, row, head + i); };
      const float next = of(args.decay) * state(i) - of(args.removal) * of(args.rate) * removed +
                         of(args.key) * value;
      read += of(args.receptance) * next;
      put(args.state, run.slot, channel * size + i, next, Dither(read));
    }
    put(args.out, row, channel, read);
  }
}

/// Copies this thread's element of a state part to or from `shown`, which has the host's layout.
__device__ void copy_value(const StateCopy& copy, int slot, float* shown) {
  const int i = own_index();
  if (i >= copy.size) return;
  const int side = max(copy.head_size, 1);
  const int within = i % (side * side);
  const int kept = i - within + within % side * side + within / side;
  if (copy.into_state) {
    put(copy.state, slot, kept, shown[i], Dither());
  } else {
    shown[i] = get(copy.state, slot, kept);
  }
}

__global__ void copy_states_kernel(StepView step, StateCopy copy, Rows rows) {
  pdl_wait_and_launch();
  const RunRows run = own_run(step);
  if (run.end > 0) copy_value(copy, run.slot, at<float>(rows, blockIdx.x));
}

__global__ void copy_state_kernel(StateCopy copy, int slot, float* values) {
  copy_value(copy, slot, values);
}

/// A block for each head.
__global__ void copy_int16_state_kernel(StateCopy copy, int slot, float* values) {
  __shared__ StagedHead head;
  float* shown = values + blockIdx.x * kHead * kHead;
  if (!copy.into_state) head.read(copy.state, slot);
  for (int i = threadIdx.x; i < kHead * kHead; i += blockDim.x) {
    float& kept = head(i / kHead, i % kHead);
    copy.into_state ? kept = shown[i] : shown[i] = kept;
  }
  if (copy.into_state) head.write(copy.state, slot);
}

}  // namespace

void scan4(Queue queue, StepView step, int runs, const Scan4Args& args) {
  launch(queue, scan4_kernel, grid_for(runs, args.out.width), kThreads, step, args);
}

void scan6(Queue queue, StepView step, int runs, const Scan6Args& args) {
  launch(queue, scan6_kernel, grid_for(runs, args.out.width * kScan6Lanes), kThreads, step, args);
}

void scan7(Queue queue, StepView step, int runs, const Scan7Args& args) {
  launch(queue, scan7_kernel, grid_for(runs, args.out.width), kThreads, step, args);
}

void copy_states(Queue queue, StepView step, int runs, const StateCopy& copy, Rows rows) {
  launch(queue, copy_states_kernel, grid_for(runs, copy.size), kThreads, step, copy, rows);
}

void load_state_copies() { load_kernels(copy_state_kernel, copy_int16_state_kernel); }

void copy_state(cudaStream_t stream, const StateCopy& copy, int slot, float* values) {
  if (copy.state.format == StateFormat::Int16) {
    launch({stream}, copy_int16_state_kernel, copy.size / (kHead * kHead), StagedHead::kThreads,
           copy, slot, values);
  } else {
    launch({stream}, copy_state_kernel, grid_for(1, copy.size), kThreads, copy, slot, values);
  }
}

}  // namespace godwit::cuda
