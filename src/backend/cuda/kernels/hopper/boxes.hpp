#pragma once

#include <cuda.h>

#include "backend/cuda/kernels/kernels.hpp"

namespace godwit::cuda::hopper {

/// A box is lines of this many bytes, which the copy engine shuffles as the matrix instructions
/// expect.
inline constexpr int kLineBytes = 128;
inline constexpr int kLineHalves = kLineBytes / 2;

/// Describes `count` rows to the copy engine, for boxes of so many lines.
CUtensorMap map_of(const Rows& rows, int count, int lines);

struct ByteBox {
  int bytes, lines;
};

/// Describes `count` rows of so many bytes. Only boxes of 64 or 128 bytes' width are shuffled.
CUtensorMap byte_map_of(const void* data, int bytes, int pitch, int count, ByteBox box);

/// For loading `depth` boxes at once, which is quicker. The rows must be whole lines.
CUtensorMap deep_map_of(const Rows& rows, int count, int lines, int depth);

}  // namespace godwit::cuda::hopper
