#include "backend/cuda/hopper_matmul.hpp"

#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/hopper/hopper.hpp"
#include "backend/cuda/kernels/hopper/tensor_map.hpp"

// Chooses the sm_90 kernel and tiling for a group of matmuls, by thresholds measured on an H100.

namespace godwit::cuda {
namespace {

using hopper::MatMulGroup;
using hopper::Tiling;

int count_tiles(const MatMulGroup& work, int outputs, int rows) {
  int columns = 0;
  for (const MatMulArgs& matmul : work.matmuls) columns += ceil_div(matmul.out.width, outputs);
  return columns * ceil_div(work.rows, rows);
}

int most_inputs(const MatMulGroup& work) {
  int inputs = 0;
  for (const MatMulArgs& matmul : work.matmuls) inputs = std::max(inputs, matmul.in.width);
  return inputs;
}

/// The persistent GEMM's fastest tile width, or 0 if there are too few tiles to fill the GPU.
int choose_persistent_width(const MatMulGroup& work, int sm_count) {
  if (work.rows <= 128 || count_tiles(work, 128, 128) < sm_count * 2 / 3) return 0;
  // Narrow tiles load more for the same work.
  const auto cost = [&](int outputs) {
    return ceil_div(count_tiles(work, outputs, 128), sm_count) * (outputs + 32);
  };
  return std::ranges::min({256, 192, 128}, {}, cost);
}

Tiling choose_tiling(const MatMulEnv& env, const MatMulGroup& work) {
  const int sm_count = env.context.sm_count();
  const bool few = work.rows <= 32;
  Tiling tiling{.outputs = 64,
                .rows = static_cast<int>(std::clamp(std::bit_ceil<unsigned>(work.rows), 8U, 128U))};
  if (tiling.rows == 128 && count_tiles(work, 64, 128) > sm_count) tiling.outputs = 128;
  if (tiling.rows == 128 && env.width <= 1024 && count_tiles(work, 64, 64) <= sm_count)
    tiling.rows = 64;

  const int tiles = count_tiles(work, tiling.outputs, tiling.rows);
  const int most_blocks = few ? sm_count * 8 / 5 : sm_count;
  tiling.splits = std::clamp(std::min(most_blocks / tiles, most_inputs(work) / 512), 1, 4);
  // Clusters of four blocks that each fill an SM cannot use every SM, and would take two waves.
  if (tiling.rows == 128 && tiling.splits == 4 && tiles * 4 > sm_count * 7 / 8) tiling.splits = 3;
  const int blocks = tiles * tiling.splits;
  const bool alone = blocks <= sm_count * (tiling.splits == 4 ? 7 : 8) / 8;
  tiling.bytes = Tiling::kMostBytes / (alone ? 1 : 2);

  const int boxes = tiling.bytes / ((tiling.outputs + tiling.rows) * hopper::kLineBytes);
  const auto is_ragged = [](const MatMulArgs& matmul) {
    return matmul.in.width % hopper::kLineHalves != 0;
  };
  tiling.depth = boxes >= 8 && tiling.rows <= 64 ? 4 : boxes >= 6 ? 2 : 1;
  if (std::ranges::any_of(work.matmuls, is_ragged)) tiling.depth = 1;

  // Roughly the memory's bandwidth-delay product.
  const int flight = (few ? 2 : 5) << 20;
  tiling.window = ceil_div(
      flight, std::min(blocks, 2 * sm_count) * tiling.depth * tiling.outputs * hopper::kLineBytes);
  return tiling;
}

int choose_gather_splits(const MatMulEnv& env, const MatMulArgs& matmul) {
  const int sm_count = env.context.sm_count();
  const int tiles = ceil_div(matmul.out.width, 64);
  // With more rows staged in shared memory, an SM holds only one block.
  return env.rows > 2 ? std::clamp(sm_count / tiles, 1, 3)
                      : std::clamp(sm_count * 8 / 5 / tiles, 1, 4);
}

/// How many bytes of later weights to prefetch into L2. A narrow model's weights stay there until
/// they are used, and a wide model's keep the memory busy while a norm runs. At widths between,
/// they fit in shared memory, where their own kernels load them early.
int choose_prefetch_distance(const MatMulEnv& env, const MatMulArgs& matmul) {
  if (env.width <= 1024) return (env.rows <= 64 ? 10 : 4) << 20;
  if (env.width < 4096 || env.rows > 4) return 0;
  return (matmul.accumulate ? 16 : 6) << 20;
}

void launch_batch(const MatMulEnv& env, const MatMulGroup& work, const PrefetchList& next) {
  const int sm_count = env.context.sm_count();
  const int width = choose_persistent_width(work, sm_count);
  const auto suits_persistent = [](const MatMulArgs& matmul) {
    return matmul.out.width % 8 == 0 && matmul.in.parts == 1;
  };
  if (width > 0 && std::ranges::all_of(work.matmuls, suits_persistent)) {
    hopper::persistent_gemm(env.queue, work, width, sm_count);
  } else {
    hopper::split_k_gemm(env.queue, work, choose_tiling(env, work), next);
  }
}

}  // namespace

bool suits_hopper(const MatMulEnv& env, const MatMulArgs& matmul) {
  return env.context.is_hopper() && suits_gemm(matmul);
}

void hopper_matmuls(const MatMulEnv& env, std::span<const MatMulArgs> matmuls, bool by_input) {
  while (!matmuls.empty()) {
    const MatMulArgs& first = matmuls.front();
    const bool gather = by_input && is_gathered(env.rows, first.in.width, first.out.width);
    const auto batch =
        matmuls.first(gather ? 1 : std::min<std::size_t>(matmuls.size(), hopper::kMostMatMuls));
    const PrefetchList next = env.prefetcher.pass(batch, choose_prefetch_distance(env, first));
    if (gather) {
      hopper::gather_gemv(env.queue, env.rows, env.live_rows, first,
                          choose_gather_splits(env, first), next);
    } else {
      launch_batch(env, {batch, env.rows, by_input}, next);
    }
    matmuls = matmuls.subspan(batch.size());
  }
}

}  // namespace godwit::cuda
