#include "backend/cuda/kernels/hopper/tensor_map.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "backend/cuda/check.hpp"
#include "base/shared_library.hpp"

namespace godwit::cuda::hopper {
namespace {

/// The dimensions are columns, rows and, at rank 3, 128-byte steps along a row.
CUtensorMap encode_tensor_map(const void* data, int bytes, int pitch, cuuint32_t rank,
                              std::array<int, 3> sizes, ByteBox shape, int depth) {
  static const auto encode = [] {
    decltype(&cuTensorMapEncodeTiled) function = nullptr;
    const auto driver = SharedLibrary::open(std::array{std::string("libcuda.so.1")});
    return driver && driver->bind(function, "cuTensorMapEncodeTiled") ? function : nullptr;
  }();
  const CUtensorMapDataType type = bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16
                                                : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  const CUtensorMapSwizzle swizzle = shape.bytes == kLineBytes ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : shape.bytes == 64       ? CU_TENSOR_MAP_SWIZZLE_64B
                                                               : CU_TENSOR_MAP_SWIZZLE_NONE;
  std::array<cuuint64_t, 3> wide_sizes{};
  std::ranges::copy(sizes, wide_sizes.begin());
  const std::array<cuuint64_t, 2> pitches{static_cast<cuuint64_t>(pitch), kLineBytes};
  const std::array box{static_cast<cuuint32_t>(shape.bytes / bytes),
                       static_cast<cuuint32_t>(shape.lines), static_cast<cuuint32_t>(depth)};
  const std::array steps{1U, 1U, 1U};
  // Byte boxes are narrow, and the next stage reads the bytes beside them.
  const auto promotion =
      bytes == 1 ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  CUtensorMap map{};
  const bool made = encode != nullptr &&
                    encode(&map, type, rank, const_cast<void*>(data), wide_sizes.data(),
                           pitches.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                           swizzle, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
  check(made ? cudaSuccess : cudaErrorInvalidValue, "describe a matrix");
  return map;
}

CUtensorMap encode_tensor_map(const Rows& rows, cuuint32_t rank, std::array<int, 3> sizes,
                              int lines, int depth) {
  const int bytes = rows.half ? 2 : 4;
  return encode_tensor_map(rows.data, bytes, rows.stride * bytes, rank, sizes, {kLineBytes, lines},
                           depth);
}

}  // namespace

CUtensorMap byte_tensor_map_of(const void* data, int bytes, int pitch, int count, ByteBox box) {
  return encode_tensor_map(data, 1, pitch, 2, {bytes, count}, box, 1);
}

CUtensorMap tensor_map_of(const Rows& rows, int count, int lines) {
  return encode_tensor_map(rows, 2, {rows.width, count}, lines, 1);
}

CUtensorMap tensor_map_3d_of(const Rows& rows, int count, int lines, int depth) {
  return encode_tensor_map(rows, 3, {kLineHalves, count, rows.width / kLineHalves}, lines, depth);
}

}  // namespace godwit::cuda::hopper
