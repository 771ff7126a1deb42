#pragma once

#include <cuda.h>

#include "backend/cuda/kernels/kernels.hpp"

namespace godwit::cuda::hopper {

/// TMA copies boxes: tiles with lines of this many bytes, swizzled as wgmma expects.
inline constexpr int kLineBytes = 128;
inline constexpr int kLineHalves = kLineBytes / 2;

/// A tensor map of `count` rows, with boxes of `lines` rows.
CUtensorMap tensor_map_of(const Rows& rows, int count, int lines);

/// For loading `depth` boxes in one quicker TMA copy. The width must be a multiple of kLineHalves.
CUtensorMap tensor_map_3d_of(const Rows& rows, int count, int lines, int depth);

}  // namespace godwit::cuda::hopper
