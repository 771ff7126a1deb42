#pragma once

#include "backend/cuda/kernels/common.cuh"

// 16 × 16 fragments for mma.sync, from sm_80 on. In every fragment, lane 4g + c has the columns 2c,
// 2c + 1, 2c + 8 and 2c + 9 of the rows g and g + 8.

namespace godwit::cuda {

constexpr int kBlockSide = 16;

/// An fp16 fragment, by 8 × 8 quarters: upper left, lower left, upper right, lower right.
using HalfBlock = uint4;

struct FloatBlock {
  Quad sides[2];  ///< Left and right.

  /// Where a lane's eight values lie.
  __device__ static int row(int i) { return threadIdx.x % kWarp / 4 + i / 2 % 2 * 8; }
  __device__ static int column(int i) { return threadIdx.x % 4 * 2 + i % 2 + i / 4 * 8; }
  __device__ float& operator[](int i) { return sides[i / 4][i % 4]; }
};

__device__ inline HalfBlock narrow(FloatBlock block) {
  const auto pair = [&](int i) { return bit_cast<unsigned>(narrow(Pair{block[i], block[i + 1]})); };
  return {pair(0), pair(2), pair(4), pair(6)};
}

/// sums += left · rightᵀ, for eight rows of `right`, given as their two quarters.
__device__ inline void multiply_add(Quad& sums, const HalfBlock& left, uint2 right) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#endif
}

/// The same for 32 inputs of a byte each, unsigned on the left and signed on the right.
__device__ inline void multiply_add(int4& sums, const uint4& left, uint2 right) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums.x), "+r"(sums.y), "+r"(sums.z), "+r"(sums.w)
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#endif
}

/// The same for eight fp16 inputs, which sm_75 has too.
__device__ inline void multiply_add_shallow(Quad& sums, uint2 left, unsigned right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(right));
}

/// sums += left · rightᵀ
__device__ inline void multiply_add(FloatBlock& sums, const HalfBlock& left,
                                    const HalfBlock& right) {
  multiply_add(sums.sides[0], left, {right.x, right.z});
  multiply_add(sums.sides[1], left, {right.y, right.w});
}

/// From shared memory. Lane l points into the row l % 16, at the column l / 16 * 8.
__device__ inline HalfBlock load_block(const void* own_piece) {
  HalfBlock block;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(block.x), "=r"(block.y), "=r"(block.z), "=r"(block.w)
               : "r"(shared_address(own_piece))
               : "memory");
  return block;
}

/// Each lane points to 16 bytes. Lane 4g + c gets, as word n, half g of those of lanes 8n + 2c and
/// 8n + 2c + 1.
__device__ inline uint4 load_transposed(const void* own_piece) {
  uint4 words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(shared_address(own_piece))
               : "memory");
  return words;
}

/// Four fragments side by side in shared memory, XOR-swizzled by 16 bytes against bank conflicts.
struct alignas(128) HalfTile {
  static constexpr int kBlocks = 4;
  static constexpr int kPiece = 8;

  __half values[kBlockSide][kBlocks * kBlockSide];

  __device__ __half* at(int row, int column) { return &values[row][column ^ row % 8 * kPiece]; }

  __device__ HalfBlock block(int n, unsigned lane = lane_index()) {
    return load_block(own_piece(n, lane));
  }

  __device__ HalfBlock transposed_block(int n) {
    const uint4 words = load_transposed(own_piece(n, lane_index()));
    return {words.x, words.z, words.y, words.w};
  }

 private:
  __device__ const __half* own_piece(int n, unsigned lane) {
    return at(lane % kBlockSide, n * kBlockSide + lane / kBlockSide * kPiece);
  }
};

}  // namespace godwit::cuda
