#include "backend/cuda/quantised_matmul.hpp"

#include <algorithm>
#include <vector>

#include "backend/cuda/hopper_matmul.hpp"
#include "backend/cuda/kernels/quantised.hpp"

namespace godwit::cuda {
namespace {

/// A larger matrix is dequantised in slices of its outputs.
constexpr std::size_t kMostScratch = std::size_t{64} << 20;

enum class Route { Gemv, Gemm, ByOutput, ByInput, Dequantised };

/// The thresholds were measured on an H100.
Route choose_route(const MatMulEnv& env, const MatMulArgs& matmul) {
  const QuantFormat& format = matmul.matrix.format;
  if (!matmul.in.half) return Route::Dequantised;
  if (suits_hopper(env, matmul) && is_simple(format)) {
    const int inputs = matmul.in.stride;
    // Shorter rows would leave most of the GEMV's warps idle.
    const bool long_rows = inputs >= hopper::kMostRowInputs / 4 && inputs <= hopper::kMostRowInputs;
    if (env.rows == 1 && (format.by_input || long_rows)) return Route::Gemv;
    const int few_rows = format.by_input ? 2 : matmul.out.width > 8192 ? 8 : 16;
    if (env.rows > few_rows) return Route::Gemm;
  }
  // With more rows, dequantising again for every 32 costs more than a round trip through memory.
  if (env.context.blas() != nullptr && env.rows > 96) return Route::Dequantised;
  if (format.by_input) return is_simple(format) ? Route::ByInput : Route::Dequantised;
  return can_multiply_by_output(matmul, env.context.architecture()) ? Route::ByOutput
                                                                    : Route::Dequantised;
}

/// Whether an fp16 matmul can join a quantised launch. One as wide as the leader is faster alone.
bool can_join(const MatMulEnv& env, const MatMulArgs& plain, const MatMulArgs& leader) {
  return (env.context.is_hopper() ? suits_hopper(env, plain) : plain.in.half) &&
         plain.out.width < leader.out.width && plain.in.width <= leader.in.width &&
         can_multiply_by_output(plain, env.context.architecture());
}

/// Moves the matmuls that pass a test into a launch, until the launch is full.
template <class Test>
void take(std::vector<MatMulArgs>& launch, std::vector<MatMulArgs>& from, const Test& test) {
  for (auto next = from.begin(); next != from.end() && launch.size() < kMostQuantisedMatMuls;) {
    if (test(*next)) {
      launch.push_back(*next);
      next = from.erase(next);
    } else {
      ++next;
    }
  }
}

void dequantise_and_multiply(const MatMulEnv& env, std::span<std::byte> scratch,
                             const MatMulArgs& matmul) {
  const bool by_input = matmul.matrix.format.by_input;
  const int inputs = matmul.in.stride;
  const std::size_t output_bytes = inputs * std::size_t{matmul.in.half ? 2U : 4U};
  const int slice = static_cast<int>(scratch.size() / output_bytes / kPadding * kPadding);
  // No PDL: the fp16 kernels would read the scratch weights before they are written.
  MatMulEnv after = env;
  after.queue.overlap = false;

  for (int first = 0; first < matmul.out.width; first += slice) {
    MatMulArgs part = matmul;
    part.out.width = std::min(slice, matmul.out.width - first);
    part.out.data = static_cast<std::byte*>(matmul.out.data) + first * (matmul.out.half ? 2L : 4L);
    const int outputs = round_up(part.out.width, kPadding);
    const Window window =
        by_input ? Window{0, inputs, first, outputs} : Window{first, outputs, 0, inputs};
    part.matrix = {{scratch.data(), window.columns, by_input ? part.out.width : matmul.in.width,
                    matmul.in.half}};
    dequantise(env.queue, matmul.matrix, window, part.matrix.rows);
    unquantised_matmuls(after, {&part, 1}, by_input);
  }
}

void start(const MatMulEnv& env, std::span<std::byte> scratch, Route route,
           std::span<const MatMulArgs> matmuls) {
  const LaunchTarget target{env.queue, env.context.architecture(), env.context.sm_count()};
  const MatMulArgs& first = matmuls.front();
  switch (route) {
    case Route::Gemv:
      first.matrix.format.by_input ? hopper::gemv_by_input(target, first)
                                   : hopper::gemv_by_output(target, matmuls);
      break;
    case Route::Gemm: hopper::quantised_gemm(target, env.rows, matmuls); break;
    case Route::ByOutput: quantised_gemv_by_output(target, env.rows, matmuls); break;
    case Route::ByInput: quantised_gemv_by_input(target, env.rows, env.live_rows, first); break;
    case Route::Dequantised: dequantise_and_multiply(env, scratch, first);
  }
}

}  // namespace

std::size_t dequant_scratch_bytes(const Program& program) {
  std::size_t bytes = 0;
  for (const WeightSpec& spec : program.weights) {
    if (!is_quantised(spec.encoding) || spec.use == WeightUse::Table) continue;
    const int rows = round_up(spec.rows, kPadding);
    const int columns = round_up(spec.columns, kPadding);
    const std::size_t least =
        sizeof(float) * kPadding * (spec.use == WeightUse::Matrix ? columns : rows);
    bytes = std::max({bytes, least, std::min(sizeof(float) * rows * columns, kMostScratch)});
  }
  return bytes;
}

void quantised_matmuls(const MatMulEnv& env, std::span<std::byte> scratch,
                       std::vector<MatMulArgs> quantised, std::vector<MatMulArgs>& plain) {
  std::ranges::stable_sort(quantised, {}, [](const MatMulArgs& matmul) {
    return std::int64_t{matmul.in.width} * matmul.out.width;
  });
  while (env.rows > 0 && !quantised.empty()) {
    const MatMulArgs leader = quantised.back();
    quantised.pop_back();
    const Route route = choose_route(env, leader);
    std::vector launch{leader};
    if (route != Route::Dequantised && !leader.matrix.format.by_input) {
      take(launch, quantised, [&](const MatMulArgs& matmul) {
        return !matmul.matrix.format.by_input && choose_route(env, matmul) == route;
      });
      take(launch, plain, [&](const MatMulArgs& matmul) { return can_join(env, matmul, leader); });
    }
    start(env, scratch, route, launch);
  }
}

}  // namespace godwit::cuda
