#include "backend/cuda/quantised_matmul.hpp"

#include <algorithm>
#include <vector>

#include "backend/cuda/kernels/quantised.hpp"

namespace godwit::cuda {
namespace {

/// A larger matrix is dequantised in slices of its outputs.
constexpr std::size_t kMostScratch = std::size_t{64} << 20;

enum class Route { Gemm, Hopper, Gather, Dequantised };

/// The thresholds were measured on an H100 and an H200.
Route choose_route(const MatMulEnv& env, const MatMulArgs& matmul) {
  if (!suits_gemm(matmul)) return Route::Dequantised;
  if (matmul.matrix.format.panels && env.rows <= 4) return Route::Gather;
  if (env.context.is_hopper() && env.rows > 16) return Route::Hopper;
  // With more rows, dequantising again for every 64 costs more than a round trip through memory.
  // Small matrices gain more from sharing a launch.
  const bool large = env.rows > 256 && std::int64_t{matmul.in.width} * matmul.out.width >= 4 << 20;
  return large && env.context.blas() != nullptr ? Route::Dequantised : Route::Gemm;
}

/// Whether an fp16 matmul can join a quantised launch. One as wide as the leader is faster alone.
bool can_join(const MatMulEnv& env, const MatMulArgs& plain, const MatMulArgs& leader) {
  return env.context.architecture() >= 80 && suits_gemm(plain) &&
         plain.out.width < leader.out.width && plain.in.width <= leader.in.width;
}

/// Moves the matmuls that pass a test to the front of a launch, until the launch is full.
template <class Test>
void take(std::vector<MatMulArgs>& launch, std::vector<MatMulArgs>& from, const Test& test) {
  for (auto next = from.begin(); next != from.end() && launch.size() < GemmWork::kMostMatMuls;) {
    if (test(*next)) {
      launch.insert(launch.begin(), *next);
      next = from.erase(next);
    } else {
      ++next;
    }
  }
}

void dequantise_and_multiply(const MatMulEnv& env, std::span<std::byte> scratch,
                             const MatMulArgs& matmul) {
  const std::size_t output_bytes = matmul.in.stride * std::size_t{matmul.in.half ? 2U : 4U};
  const int slice = static_cast<int>(scratch.size() / output_bytes / kPanelOutputs * kPanelOutputs);
  // No PDL: the fp16 kernels would read the scratch weights before they are written.
  MatMulEnv after = env;
  after.queue.overlap = false;

  for (int first = 0; first < matmul.out.width; first += slice) {
    MatMulArgs part = matmul;
    part.out.width = std::min(slice, matmul.out.width - first);
    part.out.data = static_cast<std::byte*>(matmul.out.data) + first * (matmul.out.half ? 2L : 4L);
    part.matrix = {{scratch.data(), matmul.in.stride, matmul.in.width, matmul.in.half}};
    dequantise(env.queue, matmul.matrix, first, part.out.width, part.matrix.rows);
    unquantised_matmuls(after, {&part, 1}, false);
  }
}

void start(const MatMulEnv& env, std::span<std::byte> scratch, Route route,
           std::span<const MatMulArgs> matmuls) {
  const GemmWork work{matmuls, env.rows, matmuls.front().matrix.format.panels,
                      env.context.sm_count(), env.workspace};
  switch (route) {
    case Route::Gemm: quantised_gemm(env.queue, env.context.architecture(), work); break;
    case Route::Hopper: hopper::quantised_gemm(env.queue, work); break;
    case Route::Gather: quantised_gather(env.queue, work); break;
    case Route::Dequantised: dequantise_and_multiply(env, scratch, matmuls.front());
  }
}

}  // namespace

std::size_t dequant_scratch_bytes(const Program& program) {
  std::size_t bytes = 0;
  for (const WeightSpec& spec : program.weights) {
    if (!is_quantised(spec.encoding) || spec.use == WeightUse::Table) continue;
    const bool by_input = spec.use == WeightUse::SparseMatrix;
    const std::size_t row = sizeof(float) * round_up(by_input ? spec.rows : spec.columns, kPadding);
    const int outputs = round_up(by_input ? spec.columns : spec.rows, kPanelOutputs);
    bytes = std::max({bytes, row * kPanelOutputs, std::min(row * outputs, kMostScratch)});
  }
  return bytes;
}

void quantised_matmuls(const MatMulEnv& env, std::span<std::byte> scratch,
                       std::vector<MatMulArgs> quantised, std::vector<MatMulArgs>& plain) {
  std::ranges::stable_sort(quantised, std::ranges::greater{}, [](const MatMulArgs& matmul) {
    return std::int64_t{matmul.in.width} * matmul.out.width;
  });
  while (env.rows > 0 && !quantised.empty()) {
    const MatMulArgs leader = quantised.front();
    quantised.erase(quantised.begin());
    const Route route = choose_route(env, leader);
    // The small matmuls' few blocks start first, since with more bits they take longest.
    std::vector launch{leader};
    if (route != Route::Dequantised && !leader.matrix.format.panels) {
      take(launch, quantised, [&](const MatMulArgs& matmul) {
        return !matmul.matrix.format.panels && choose_route(env, matmul) == route;
      });
      take(launch, plain, [&](const MatMulArgs& matmul) { return can_join(env, matmul, leader); });
    }
    start(env, scratch, route, launch);
  }
}

}  // namespace godwit::cuda
