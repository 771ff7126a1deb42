#include "backend/cuda/matmul.hpp"

#include <array>
#include <vector>

#include "backend/cuda/hopper_matmul.hpp"

namespace godwit::cuda {
namespace {

enum class Route { Hopper, Library, Gemv, Sparse };

Route choose_route(const MatMulEnv& env, const MatMulArgs& matmul, bool by_input) {
  if (suits_hopper(env, matmul)) return Route::Hopper;
  const std::int64_t work = std::int64_t{matmul.in.width} * matmul.out.width * env.rows;
  // cuBLASLt cannot write fp16 outputs from fp32 inputs, which only a hook asks for.
  const bool library = env.context.blas() != nullptr && (matmul.in.half || !matmul.out.half);
  if (by_input) return library && env.rows > kSparseRows ? Route::Library : Route::Sparse;
  // cuBLASLt is quicker once the GEMV would pass over the weights more than once, unless the matmul
  // is so small that sharing a launch matters more.
  constexpr std::int64_t kSmall = std::int64_t{32} << 20;
  const bool many =
      matmul.in.half ? env.rows > kDenseHalfRows && work > kSmall : env.rows > kDenseFloatRows;
  return library && many ? Route::Library : Route::Gemv;
}

}  // namespace

void unquantised_matmuls(const MatMulEnv& env, std::span<const MatMulArgs> matmuls, bool by_input) {
  if (env.rows == 0) return;
  std::vector<MatMulArgs> gemvs;
  std::vector<MatMulArgs> on_hopper;
  for (const MatMulArgs& matmul : matmuls) {
    switch (choose_route(env, matmul, by_input)) {
      case Route::Gemv: gemvs.push_back(matmul); break;
      case Route::Hopper: on_hopper.push_back(matmul); break;
      case Route::Sparse: sparse_gemv(env.queue, env.rows, env.live_rows, matmul); break;
      case Route::Library:
        env.context.blas()->multiply(env.queue.stream, env.blas_workspace, env.rows, matmul,
                                     by_input);
        if (matmul.activation == Activation::None) break;
        map(env.queue, env.rows,
            std::array{MapArgs{.a = {matmul.out},
                               .b = {.constant = 1},
                               .activation = matmul.activation,
                               .out = matmul.out}});
    }
  }
  dense_gemv(env.queue, env.rows, gemvs);
  hopper_matmuls(env, on_hopper, by_input);
}

}  // namespace godwit::cuda
