#include <algorithm>

#include "backend/cuda/kernels/packed.cuh"

// Element-wise work and norms. Unless said otherwise, blockIdx.x is the row.

namespace godwit::cuda {
namespace {

constexpr int kThreads = 256;

/// A grid in which each thread has one quad of one row.
dim3 quad_grid(int rows, int width) { return dim3(rows, ceil_div(width, 4 * kThreads)); }
__device__ int quad_column() { return static_cast<int>(blockIdx.y * blockDim.x + threadIdx.x) * 4; }

int threads_for(int elements) { return std::min(1024, round_up(elements, kWarp)); }

__global__ void import_kernel(const uint4* from, uint4* to, int count) {
  await_inputs();
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) to[i] = from[i];
}

__global__ void embed_kernel(StepView step, const Matrix table, const TokenId* sampled, Rows out) {
  await_inputs();
  const StepRow row = step.rows[blockIdx.x];
  const int column = quad_column() * (kRun / 4);
  if (row.length == 0 || row.token == StepRow::kEmbedded || column >= out.width) return;
  const TokenId token = row.token == StepRow::kSampled ? max(sampled[row.slot], 0) : row.token;
  store(out, blockIdx.x, column, load_any(table, token, column));
}

__global__ void select_kernel(StepView step, Rows in, Rows out) {
  await_inputs();
  const int row = blockIdx.x;
  const int column = quad_column();
  if (row >= step.counts->outputs || column >= out.width) return;
  store(out, row, column, load<4>(in, step.outputs[row], column));
}

__device__ float sum_of_group(const Rows& in, int first, int end) {
  float sum = 0;
  for (int i = first + threadIdx.x; i < end; i += blockDim.x) sum += get(in, blockIdx.x, i);
  return block_sum(sum);
}

__global__ void normalize_kernel(Rows in, NormVectors norm, int group, Rows out) {
  await_inputs();
  for (int first = blockIdx.y * group; first < in.width; first += gridDim.y * group) {
    const int end = first + group;
    const float mean = sum_of_group(in, first, end) / group;
    float squares = 0;
    for (int i = first + threadIdx.x; i < end; i += blockDim.x) {
      const float centred = get(in, blockIdx.x, i) - mean;
      squares += centred * centred;
    }
    const float scale = rsqrtf(block_sum(squares) / group + norm.epsilon);
    for (int i = first + threadIdx.x; i < end; i += blockDim.x) {
      put(out, blockIdx.x, i,
          (get(in, blockIdx.x, i) - mean) * scale * norm.weight[i] + norm.bias[i]);
    }
  }
}

__global__ void group_sum_kernel(Rows in, int group, Rows out) {
  await_inputs();
  for (int first = blockIdx.y * group; first < in.width; first += gridDim.y * group) {
    const float sum = sum_of_group(in, first, first + group);
    for (int i = first + threadIdx.x; i < first + group; i += blockDim.x)
      put(out, blockIdx.x, i, sum);
  }
}

dim3 group_grid(int rows, int width, int group) {
  return dim3(rows, std::min(width / group, 1024));
}

__global__ void shift_kernel(StepView step, Rows in, StatePart state, Rows out) {
  await_inputs();
  const int row = blockIdx.x;
  const StepRow token = step.rows[row];
  const int column = quad_column();
  if (token.length == 0 || column >= out.width) return;
  if (token.position > 0) return store(out, row, column, load<4>(in, row - 1, column));
  float* kept = at(state, token.slot) + column;
  store(out, row, column, load<4>(kept));
  store(kept, load<4>(in, row + token.length - 1, column));
}

__device__ Quad load_operand(const MapOperand& operand, int row, int column) {
  const float x = operand.constant;
  return operand.rows.data != nullptr ? load<4>(operand.rows, row, column) : Quad{x, x, x, x};
}

__global__ void map_kernel(const MapArgs args) {
  await_inputs();
  const int row = blockIdx.x;
  const int column = quad_column();
  if (column >= args.out.width) return;
  Quad a = load_operand(args.a, row, column);
  const Quad b = load_operand(args.b, row, column);
  const Quad c = load_operand(args.c, row, column);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    a[i] = activate(args.activation, args.function == Map::Function::Mix ? mix(a[i], b[i], c[i])
                                                                         : a[i] * b[i] + c[i]);
  }
  store(args.out, row, column, a);
}

/// A block normalises its own row and one other: the row before, or for a run's first row, the
/// run's last, which becomes the state. So the thread that reads a part of the state is the one
/// that replaces it. Blocks along y share out a row's columns.
__global__ void __launch_bounds__(kThreads)
    norm_shift_mix_kernel(StepView step, const __grid_constant__ NormShiftMixArgs args) {
  await_inputs();
  const int row = blockIdx.x;
  const StepRow token = step.rows[row];
  if (token.length == 0) return;
  const int width = args.in.width;
  const float* own = at<float>(args.in, row);
  const float* other = at<float>(args.in, token.position > 0 ? row - 1 : row + token.length - 1);

  Pair mean{};
#pragma unroll 4
  for (int column = threadIdx.x * 4; column < width; column += kThreads * 4) {
    const Quad a = load<4>(own + column);
    const Quad b = load<4>(other + column);
    mean[0] += (a[0] + a[1]) + (a[2] + a[3]);
    mean[1] += (b[0] + b[1]) + (b[2] + b[3]);
  }
  mean = block_sum(mean);
  for (int n = 0; n < 2; ++n) mean[n] /= width;

  Pair scale{};
#pragma unroll 4
  for (int column = threadIdx.x * 4; column < width; column += kThreads * 4) {
    const Quad a = load<4>(own + column);
    const Quad b = load<4>(other + column);
    for (int i = 0; i < 4 && column + i < width; ++i) {
      scale[0] += (a[i] - mean[0]) * (a[i] - mean[0]);
      scale[1] += (b[i] - mean[1]) * (b[i] - mean[1]);
    }
  }
  scale = block_sum(scale);
  for (int n = 0; n < 2; ++n) scale[n] = rsqrtf(scale[n] / width + args.norm.epsilon);

  for (int column = quad_column(); column < width; column += gridDim.y * kThreads * 4) {
    Quad amounts[NormShiftMixArgs::kMostMixes];
#pragma unroll
    for (int n = 0; n < NormShiftMixArgs::kMostMixes; ++n) {
      if (n < args.mixes) amounts[n] = load<4>(args.amounts[n] + column);
    }
    const Quad weight = load<4>(args.norm.weight + column);
    const Quad bias = load<4>(args.norm.bias + column);
    Quad current = load<4>(own + column);
    Quad previous = load<4>(other + column);
    for (int i = 0; i < 4; ++i) {
      current[i] = (current[i] - mean[0]) * scale[0] * weight[i] + bias[i];
      previous[i] = (previous[i] - mean[1]) * scale[1] * weight[i] + bias[i];
    }
    if (token.position == 0) {
      float* kept = at(args.state, token.slot) + column;
      const Quad last = previous;
      previous = load<4>(kept);
      store(kept, last);
    }
#pragma unroll
    for (int n = 0; n < NormShiftMixArgs::kMostMixes; ++n) {
      if (n >= args.mixes) break;
      Quad mixed;
      for (int i = 0; i < 4; ++i) mixed[i] = mix(current[i], previous[i], amounts[n][i]);
      store(args.outs[n], row, column, mixed);
    }
  }
}

}  // namespace

int compiled_architecture() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, import_kernel),
        "find kernels for this GPU (see CMAKE_CUDA_ARCHITECTURES)");
  return attributes.ptxVersion;
}

void import_step(Queue queue, const void* from, void* to, int bytes) {
  const int count = bytes / static_cast<int>(sizeof(uint4));
  launch(queue, import_kernel, ceil_div(count, kThreads), kThreads, static_cast<const uint4*>(from),
         static_cast<uint4*>(to), count);
}

void embed(Queue queue, StepView step, int rows, const Matrix& table, const TokenId* sampled,
           Rows out) {
  launch(queue, embed_kernel, quad_grid(rows, ceil_div(out.width, kRun / 4)), kThreads, step, table,
         sampled, out);
}

void select_outputs(Queue queue, StepView step, int rows, Rows in, Rows out) {
  launch(queue, select_kernel, quad_grid(rows, out.width), kThreads, step, in, out);
}

void normalize(Queue queue, int rows, Rows in, NormVectors norm, int group, Rows out) {
  launch(queue, normalize_kernel, group_grid(rows, in.width, group), threads_for(group), in, norm,
         group, out);
}

void group_sum(Queue queue, int rows, Rows in, int group, Rows out) {
  launch(queue, group_sum_kernel, group_grid(rows, in.width, group), threads_for(group), in, group,
         out);
}

void shift(Queue queue, StepView step, int rows, Rows in, StatePart state, Rows out) {
  launch(queue, shift_kernel, quad_grid(rows, out.width), kThreads, step, in, state, out);
}

void map(Queue queue, int rows, const MapArgs& args) {
  launch(queue, map_kernel, quad_grid(rows, args.out.width), kThreads, args);
}

void norm_shift_mix(Queue queue, StepView step, int rows, const NormShiftMixArgs& args) {
  // With few rows, it is quicker for several blocks to repeat a row's sums than for one to mix it
  // all.
  const dim3 grid = rows <= 64 ? quad_grid(rows, args.in.width) : dim3(rows);
  launch(queue, norm_shift_mix_kernel, grid, kThreads, step, args);
}

}  // namespace godwit::cuda
