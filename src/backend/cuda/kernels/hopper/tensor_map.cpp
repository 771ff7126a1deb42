#include "backend/cuda/kernels/hopper/tensor_map.hpp"

#include <algorithm>
#include <array>

#include "backend/cuda/check.hpp"
#include "backend/cuda/driver.hpp"

namespace godwit::cuda::hopper {
namespace {

/// The dimensions are columns, rows and, at rank 3, 128-byte steps along a row.
CUtensorMap encode_tensor_map(const Rows& rows, cuuint32_t rank, std::array<int, 3> sizes,
                              int lines, int depth) {
  const auto encode = Driver::get().encode_tensor_map;
  const CUtensorMapDataType type =
      rows.half ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  const int bytes = rows.half ? 2 : 4;
  std::array<cuuint64_t, 3> wide_sizes{};
  std::ranges::copy(sizes, wide_sizes.begin());
  const std::array<cuuint64_t, 2> pitches{static_cast<cuuint64_t>(rows.stride) * bytes, kLineBytes};
  const std::array box{static_cast<cuuint32_t>(kLineBytes / bytes), static_cast<cuuint32_t>(lines),
                       static_cast<cuuint32_t>(depth)};
  const std::array steps{1U, 1U, 1U};
  CUtensorMap map{};
  const bool made =
      encode != nullptr &&
      encode(&map, type, rank, rows.data, wide_sizes.data(), pitches.data(), box.data(),
             steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
  check(made ? cudaSuccess : cudaErrorInvalidValue, "describe a matrix");
  return map;
}

}  // namespace

CUtensorMap tensor_map_of(const Rows& rows, int count, int lines) {
  return encode_tensor_map(rows, 2, {rows.width, count}, lines, 1);
}

CUtensorMap tensor_map_3d_of(const Rows& rows, int count, int lines, int depth) {
  return encode_tensor_map(rows, 3, {kLineHalves, count, rows.width / kLineHalves}, lines, depth);
}

}  // namespace godwit::cuda::hopper
