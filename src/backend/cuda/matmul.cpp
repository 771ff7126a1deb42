#include "backend/cuda/matmul.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "backend/cuda/hopper_matmul.hpp"

namespace godwit::cuda {
namespace {

enum class Route { Hopper, Gemm, Gather, Library, Gemv, Sparse };

std::int64_t work_in(const MatMulEnv& env, const MatMulArgs& matmul) {
  return std::int64_t{matmul.in.width} * matmul.out.width * env.rows;
}

/// cuBLASLt cannot add up a row's parts, nor write fp16 from fp32 inputs, as a hook may ask.
bool library_can(const MatMulEnv& env, const MatMulArgs& matmul) {
  return env.context.blas() != nullptr && matmul.in.parts == 1 &&
         (matmul.in.half || !matmul.out.half);
}

/// cuBLASLt is quicker where arithmetic is the bound, unless the matmul is so small that sharing a
/// launch matters more. The thresholds were measured on an H100.
bool suits_library(const MatMulEnv& env, const MatMulArgs& matmul) {
  return library_can(env, matmul) && env.rows > 64 && work_in(env, matmul) > 512 << 20;
}

/// For fp16 rows, from sm_80 on.
Route choose_tensor_core_route(const MatMulEnv& env, const MatMulArgs& matmul, bool by_input) {
  if (by_input && is_gathered(env.rows, matmul.in.width, matmul.out.width)) return Route::Gather;
  return suits_library(env, matmul) ? Route::Library : Route::Gemm;
}

Route choose_route(const MatMulEnv& env, const MatMulArgs& matmul, bool by_input) {
  if (suits_hopper(env, matmul)) {
    // With the long K of the feed-forward output, cuBLASLt is a few percent quicker.
    const bool library = by_input && env.rows >= 256 && suits_library(env, matmul);
    return library ? Route::Library : Route::Hopper;
  }
  if (suits_gemm(matmul) && env.context.architecture() >= 80)
    return choose_tensor_core_route(env, matmul, by_input);
  const bool library = library_can(env, matmul);
  if (by_input) return library && env.rows > kSparseRows ? Route::Library : Route::Sparse;
  // cuBLASLt is quicker once the GEMV would pass over the weights more than once, unless the matmul
  // is so small that sharing a launch matters more.
  constexpr std::int64_t kSmall = std::int64_t{32} << 20;
  const bool many = matmul.in.half ? env.rows > kDenseHalfRows && work_in(env, matmul) > kSmall
                                   : env.rows > kDenseFloatRows;
  return library && many ? Route::Library : Route::Gemv;
}

void library_matmul(const MatMulEnv& env, const MatMulArgs& matmul, bool by_input) {
  env.context.blas()->multiply(env.queue.stream, env.workspace.memory, env.rows, matmul, by_input);
  if (matmul.activation == Activation::None) return;
  map(env.queue, env.rows,
      std::array{MapArgs{.a = {matmul.out},
                         .b = {.constant = 1},
                         .activation = matmul.activation,
                         .out = matmul.out}});
}

GemmWork work_of(const MatMulEnv& env, std::span<const MatMulArgs> matmuls, bool by_input) {
  // A narrow model's kernels are so short that issuing the prefetches costs more than they save.
  const int distance = env.width > 1024 ? std::min(6 << 20, env.context.l2_bytes() / 4) : 0;
  return {matmuls,       env.rows,
          by_input,      env.context.sm_count(),
          env.workspace, env.prefetcher.pass(matmuls, distance)};
}

}  // namespace

bool is_gathered(int rows, int inputs, int outputs) {
  return rows <= kSparseRows && std::int64_t{inputs} * outputs >= 4 << 20;
}

void unquantised_matmuls(const MatMulEnv& env, std::span<const MatMulArgs> matmuls, bool by_input) {
  if (env.rows == 0) return;
  std::vector<MatMulArgs> gemvs;
  std::vector<MatMulArgs> gemms;
  std::vector<MatMulArgs> on_hopper;
  for (const MatMulArgs& matmul : matmuls) {
    switch (choose_route(env, matmul, by_input)) {
      case Route::Gemv: gemvs.push_back(matmul); break;
      case Route::Gemm: gemms.push_back(matmul); break;
      case Route::Hopper: on_hopper.push_back(matmul); break;
      case Route::Gather:
        gather_gemv(env.queue, env.live_rows, work_of(env, {&matmul, 1}, true));
        break;
      case Route::Sparse: sparse_gemv(env.queue, env.rows, env.live_rows, matmul); break;
      case Route::Library: library_matmul(env, matmul, by_input);
    }
  }
  dense_gemv(env.queue, env.rows, gemvs);
  for (std::span rest = gemms; !rest.empty();) {
    const auto batch = rest.first(std::min<std::size_t>(rest.size(), GemmWork::kMostMatMuls));
    gemm(env.queue, work_of(env, batch, by_input));
    rest = rest.subspan(batch.size());
  }
  hopper_matmuls(env, on_hopper, by_input);
}

}  // namespace godwit::cuda
