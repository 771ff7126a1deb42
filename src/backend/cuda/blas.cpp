#include "backend/cuda/blas.hpp"

#include <array>
#include <optional>

#include <cublasLt.h>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace godwit::cuda {
namespace {

// Descriptors are initialised in place, so none needs destroying.
struct Library {
  decltype(&cublasLtCreate) create;
  decltype(&cublasLtDestroy) destroy;
  decltype(&cublasLtMatmulDescInit_internal) init_matmul;
  decltype(&cublasLtMatmulDescSetAttribute) set_matmul;
  decltype(&cublasLtMatrixLayoutInit_internal) init_layout;
  decltype(&cublasLtMatmulPreferenceInit_internal) init_preference;
  decltype(&cublasLtMatmulPreferenceSetAttribute) set_preference;
  decltype(&cublasLtMatmulAlgoGetHeuristic) suggest;
  decltype(&cublasLtMatmul) multiply;
};

std::optional<Library> load_library() {
  const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  const auto shared = SharedLibrary::open(
      std::array{name, GODWIT_CUDA_LIBRARY_DIR "/" + name, "/usr/local/cuda/lib64/" + name});
  Library lt{};
  const bool whole = shared && shared->bind(lt.create, "cublasLtCreate") &&
                     shared->bind(lt.destroy, "cublasLtDestroy") &&
                     shared->bind(lt.init_matmul, "cublasLtMatmulDescInit_internal") &&
                     shared->bind(lt.set_matmul, "cublasLtMatmulDescSetAttribute") &&
                     shared->bind(lt.init_layout, "cublasLtMatrixLayoutInit_internal") &&
                     shared->bind(lt.init_preference, "cublasLtMatmulPreferenceInit_internal") &&
                     shared->bind(lt.set_preference, "cublasLtMatmulPreferenceSetAttribute") &&
                     shared->bind(lt.suggest, "cublasLtMatmulAlgoGetHeuristic") &&
                     shared->bind(lt.multiply, "cublasLtMatmul");
  return whole ? std::optional(lt) : std::nullopt;
}

const std::optional<Library>& library() {
  static const std::optional<Library> loaded = load_library();
  return loaded;
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) {
    fail(ErrorCode::OutOfMemory, "cuBLASLt ran out of GPU memory. Stop other programs on the GPU.");
  }
  fail(ErrorCode::Device,
       "cuBLASLt failed with status {}. Check the CUDA installation, or use --device cpu.",
       static_cast<int>(status));
}

/// cuBLASLt is column-major, so it sees a row-major matrix as its transpose.
cublasLtMatrixLayoutOpaque_t layout(const Rows& rows, int width, int count) {
  cublasLtMatrixLayoutOpaque_t result;
  check(library()->init_layout(&result, sizeof result, rows.half ? CUDA_R_16F : CUDA_R_32F, width,
                               count, rows.stride));
  return result;
}

}  // namespace

std::unique_ptr<Blas> Blas::open() {
  if (!library()) return nullptr;
  cublasLtHandle_t handle = nullptr;
  check(library()->create(&handle));
  return std::make_unique<Blas>(handle);
}

Blas::~Blas() { library()->destroy(handle_); }

void Blas::multiply(cudaStream_t stream, void* workspace, int rows, const MatMulArgs& matmul,
                    bool by_input) const {
  const Library& lt = *library();
  // K includes the inputs' zero padding, which keeps it aligned.
  const int inputs = matmul.in.stride;
  const int outputs = matmul.out.width;
  auto matrix = by_input ? layout(matmul.matrix.rows, outputs, inputs)
                         : layout(matmul.matrix.rows, inputs, outputs);
  auto in = layout(matmul.in, inputs, rows);
  auto out = layout(matmul.out, outputs, rows);

  cublasLtMatmulDescOpaque_t description;
  const cublasOperation_t transpose = by_input ? CUBLAS_OP_N : CUBLAS_OP_T;
  check(lt.init_matmul(&description, sizeof description, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  check(lt.set_matmul(&description, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, sizeof transpose));

  cublasLtMatmulPreferenceOpaque_t preference;
  const std::uint32_t reduction = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  check(lt.init_preference(&preference, sizeof preference));
  check(lt.set_preference(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kWorkspaceBytes,
                          sizeof kWorkspaceBytes));
  check(lt.set_preference(&preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reduction,
                          sizeof reduction));

  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  check(
      lt.suggest(handle_, &description, &matrix, &in, &out, &out, &preference, 1, &choice, &found));
  if (found == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);

  const float one = 1;
  const float keep = matmul.accumulate ? 1 : 0;
  check(lt.multiply(handle_, &description, &one, matmul.matrix.rows.data, &matrix, matmul.in.data,
                    &in, &keep, matmul.out.data, &out, matmul.out.data, &out, &choice.algo,
                    workspace, kWorkspaceBytes, stream));
}

}  // namespace godwit::cuda
