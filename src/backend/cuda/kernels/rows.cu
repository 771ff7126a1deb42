#include <algorithm>

#include "backend/cuda/kernels/quantised_rows.cuh"
#include "backend/cuda/kernels/state.cuh"

// Element-wise work and norms. Unless said otherwise, blockIdx.x is the row.

namespace godwit::cuda {
namespace {

constexpr int kThreads = 256;

/// A grid in which each thread has one quad of one row.
dim3 quad_grid(int rows, int width) { return dim3(rows, ceil_div(width, 4 * kThreads)); }
__device__ int quad_column() { return static_cast<int>(blockIdx.y * blockDim.x + threadIdx.x) * 4; }

__global__ void import_kernel(const uint4* from, uint4* to, int count) {
  pdl_wait_and_launch();
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) to[i] = from[i];
}

__global__ void embed_kernel(StepView step, const __grid_constant__ Table table,
                             const TokenId* sampled, Rows out) {
  pdl_wait_and_launch();
  const StepRow row = step.rows[blockIdx.x];
  const int column = quad_column() * (kRun / 4);
  if (row.length == 0 || row.token == StepRow::kEmbedded || column >= out.width) return;
  const TokenId token = row.token == StepRow::kSampled ? max(sampled[row.slot], 0) : row.token;
  store(out, blockIdx.x, column,
        table.format.bits == 0 ? load<kRun>(table.rows, token, column)
                               : QuantisedRow(table.format, table.rows.data, token).values(column));
}

__global__ void select_kernel(StepView step, Rows in, Rows out) {
  pdl_wait_and_launch();
  const int row = blockIdx.x;
  const int column = quad_column();
  if (row >= step.counts->outputs || column >= out.width) return;
  store(out, row, column, load<4>(in, step.outputs[row], column));
}

/// The threads along x reduce one group: either one warp of several, or the whole block.
struct GroupTeam {
  int size;
  int first = (blockIdx.y * blockDim.y + threadIdx.y) * size;

  static dim3 threads(int size) {
    const int team = std::min(1024, round_up(ceil_div(size, 4), kWarp));
    return dim3(team, team == kWarp ? kThreads / kWarp : 1);
  }
  static LaunchShape shape(int rows, int width, int size) {
    return {dim3(rows, ceil_div(width / size, threads(size).y)), threads(size)};
  }

  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
#pragma unroll 4
    for (int i = first + threadIdx.x; i < first + size; i += blockDim.x) visit(i);
  }

  template <class Term>
  __device__ float sum(const Term& term) const {
    float own = 0;
    for_each([&](int i) { own += term(i); });
    return blockDim.x == kWarp ? warp_sum(own) : block_sum(own);
  }
};

__global__ void normalize_kernel(Rows in, NormVectors norm, int group, Rows out) {
  pdl_launch_dependents();
  const GroupTeam team{group};
  if (blockIdx.x == 0 && blockIdx.y == 0 && threadIdx.x + threadIdx.y == 0) {
    for (const float* vector : {norm.weight, norm.bias})
      prefetch(vector, in.stride * sizeof(float));
  }
  pdl_wait();
  if (team.first >= in.width) return;
  const auto x = [&](int i) { return get(in, blockIdx.x, i); };
  const float mean = team.sum(x) / group;
  const float squares = team.sum([&](int i) { return (x(i) - mean) * (x(i) - mean); });
  const float scale = rsqrtf(squares / group + norm.epsilon);
  team.for_each([&](int i) {
    put(out, blockIdx.x, i, (x(i) - mean) * scale * __ldg(norm.weight + i) + __ldg(norm.bias + i));
  });
}

__global__ void group_sum_kernel(Rows in, int group, Rows out) {
  pdl_wait_and_launch();
  const GroupTeam team{group};
  if (team.first >= in.width) return;
  const float sum = team.sum([&](int i) { return get(in, blockIdx.x, i); });
  team.for_each([&](int i) { put(out, blockIdx.x, i, sum); });
}

__global__ void shift_kernel(StepView step, Rows in, StatePart state, Rows out) {
  pdl_wait_and_launch();
  const int row = blockIdx.x;
  const StepRow token = step.rows[row];
  const int column = quad_column();
  if (token.length == 0 || column >= out.width) return;
  if (token.position > 0) return store(out, row, column, load<4>(in, row - 1, column));
  float* kept = at(state, token.slot) + column;
  store(out, row, column, load<4>(kept));
  store(kept, load<4>(in, row + token.length - 1, column));
}

constexpr int kWarps = kThreads / kWarp;

/// A lane for each column of a row, in each of a block's warps.
LaunchShape by_columns(std::size_t rows, int width) {
  return {dim3(rows, ceil_div(width, kWarp)), dim3(kWarp, kWarps)};
}

/// Adds up the `own` of each warp, lane by lane.
__device__ float sum_over_warps(float own) {
  __shared__ float parts[kWarps][kWarp];
  parts[threadIdx.y][threadIdx.x] = own;
  __syncthreads();
  float sum = 0;
  for (const auto& part : parts) sum += part[threadIdx.x];
  return sum;
}

__global__ void row_matmul_kernel(Rows in, Rows matrices, Rows out) {
  pdl_wait_and_launch();
  const int column = blockIdx.y * kWarp + threadIdx.x;
  float own = 0;
  for (int i = threadIdx.y; i < out.width && column < out.width; i += kWarps)
    own += get(in, blockIdx.x, i) * get(matrices, blockIdx.x, i * out.width + column);
  const float sum = sum_over_warps(own);
  if (threadIdx.y == 0 && column < out.width) put(out, blockIdx.x, column, sum);
}

__global__ void pool_kernel(const Pool* pools, Rows in, float* sums) {
  const Pool pool = pools[blockIdx.x];
  const int column = blockIdx.y * kWarp + threadIdx.x;
  float own = 0;
#pragma unroll 4
  for (int row = threadIdx.y; row < pool.rows; row += kWarps)
    own += get(in, pool.first_row + row, column);
  const float sum = sum_over_warps(own);
  if (threadIdx.y == 0 && column < in.width) sums[blockIdx.x * in.width + column] = sum;
}

__device__ Quad load_operand(const MapOperand& operand, int row, int column) {
  const float x = operand.constant;
  return operand.rows.data != nullptr ? load<4>(operand.rows, row, column) : Quad{x, x, x, x};
}

struct MapChain {
  static constexpr int kMost = 10;

  int count;
  MapArgs maps[kMost];
  int strands[kMost];  ///< Each map's blockIdx.z.
};

/// Whether one of them writes what the other uses.
bool depend(const MapArgs& one, const MapArgs& other) {
  const auto uses = [](const MapArgs& map, const void* data) {
    return map.a.rows.data == data || map.b.rows.data == data || map.c.rows.data == data ||
           map.out.data == data;
  };
  return uses(one, other.out.data) || uses(other, one.out.data);
}

/// Gives maps that do not depend on one another different strands, and returns how many there are.
int find_strands(MapChain& chain) {
  const std::span strands(chain.strands, chain.count);
  for (int n = 0; n < chain.count; ++n) {
    strands[n] = n;
    for (int earlier = 0; earlier < n; ++earlier) {
      if (!depend(chain.maps[earlier], chain.maps[n])) continue;
      const int low = std::min(strands[earlier], strands[n]);
      std::ranges::replace(strands.first(n + 1), strands[earlier] + strands[n] - low, low);
    }
  }
  return std::ranges::max(strands) + 1;
}

/// A thread has the same elements in every map, so it sees what the earlier ones wrote.
__global__ void map_kernel(const __grid_constant__ MapChain chain) {
  pdl_launch_dependents();
  const int row = blockIdx.x;
  const int column = quad_column();
  const bool busy = column < chain.maps[0].out.width;
  // Vectors are cold, and each map would wait for its own in turn.
  for (int n = 0; n < chain.count && busy && row == 0; ++n) {
    const Rows& vector = chain.maps[n].c.rows;
    if (chain.strands[n] == blockIdx.z && vector.stride == 0 && vector.data != nullptr)
      prefetch_line(at<float>(vector, 0, column));
  }
  pdl_wait();
  for (int n = 0; n < chain.count && busy; ++n) {
    if (chain.strands[n] != blockIdx.z) continue;
    const MapArgs& args = chain.maps[n];
    Quad a = load_operand(args.a, row, column);
    const Quad b = load_operand(args.b, row, column);
    const Quad c = load_operand(args.c, row, column);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      a[i] = activate(args.activation, args.function == Map::Function::Mix ? mix(a[i], b[i], c[i])
                                                                           : a[i] * b[i] + c[i]);
    }
    store_parts(args.out, row, column, a);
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

void embed(Queue queue, StepView step, int rows, const Table& table, const TokenId* sampled,
           Rows out) {
  launch(queue, embed_kernel, quad_grid(rows, ceil_div(out.width, kRun / 4)), kThreads, step, table,
         sampled, out);
}

void select_outputs(Queue queue, StepView step, int rows, Rows in, Rows out) {
  launch(queue, select_kernel, quad_grid(rows, out.width), kThreads, step, in, out);
}

void normalize(Queue queue, int rows, Rows in, NormVectors norm, int group, Rows out) {
  launch(queue, normalize_kernel, GroupTeam::shape(rows, in.width, group), in, norm, group, out);
}

void group_sum(Queue queue, int rows, Rows in, int group, Rows out) {
  launch(queue, group_sum_kernel, GroupTeam::shape(rows, in.width, group), in, group, out);
}

void shift(Queue queue, StepView step, int rows, Rows in, StatePart state, Rows out) {
  launch(queue, shift_kernel, quad_grid(rows, out.width), kThreads, step, in, state, out);
}

void row_matmul(Queue queue, int rows, Rows in, Rows matrices, Rows out) {
  launch(queue, row_matmul_kernel, by_columns(rows, out.width), in, matrices, out);
}

void load_pooling() { load_kernels(pool_kernel); }

void pool_rows(Queue queue, std::span<const Pool> pools, Rows in, float* sums) {
  launch(queue, pool_kernel, by_columns(pools.size(), in.width), pools.data(), in, sums);
}

void map(Queue queue, int rows, std::span<const MapArgs> maps) {
  while (!maps.empty()) {
    MapChain chain{.count = std::min(static_cast<int>(maps.size()), int{MapChain::kMost})};
    std::copy_n(maps.begin(), chain.count, chain.maps);
    dim3 grid = quad_grid(rows, maps.front().out.width);
    // Few rows are bound by latency. Many keep their shared operands in L1 by staying together.
    if (rows <= 128) grid.z = find_strands(chain);
    launch(queue, map_kernel, grid, kThreads, chain);
    maps = maps.subspan(chain.count);
  }
}

}  // namespace godwit::cuda
