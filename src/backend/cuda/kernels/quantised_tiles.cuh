#pragma once

#include "backend/cuda/kernels/dequantise.cuh"
#include "backend/cuda/kernels/hopper/instructions.cuh"
#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/quantised.hpp"

// What the quantised GEMVs share. The weights are the MMA's M operand, so input rows come in tiles
// of 8. Lane 4g + c loads row g of a tile, and ends with the sums of rows 2c and 2c + 1.

namespace godwit::cuda {

constexpr int kTileRows = 8;

/// Kernels of up to this many tiles of rows keep to the instructions of sm_75.
constexpr int kPortableTiles = 2;

template <bool kPortable>
__device__ inline void multiply_tile(Quad& sums, const HalfBlock& weights, uint2 inputs) {
  if constexpr (kPortable) {
    const auto half = [&](unsigned upper, unsigned lower, unsigned right) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
          "{%0, %1, %2, %3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(upper), "r"(lower), "r"(right));
    };
    half(weights.x, weights.y, inputs.x);
    half(weights.z, weights.w, inputs.y);
  } else {
    multiply_add(sums, weights, inputs);
  }
}

// On sm_120 a bulk copy to shared::cluster is a call into the driver, which reserves gigabytes of
// stack even if it is never reached. Toolkits before 12.8 have neither shared::cta nor sm_120.
#if CUDART_VERSION >= 12080
#define GODWIT_OWN_SHARED "shared::cta"
#else
#define GODWIT_OWN_SHARED "shared::cluster"
#endif

/// Starts a TMA bulk copy of weights, a multiple of 16 bytes, marked evict-first in L2.
__device__ inline void tma_bulk_load(void* to, const void* from, int bytes,
                                     hopper::MBarrier& full) {
  asm volatile("cp.async.bulk." GODWIT_OWN_SHARED
               ".global.mbarrier::complete_tx::bytes.L2::cache_hint "
               "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
               "l"(from), "r"(bytes), "r"(full.address()),
               "l"(static_cast<std::uint64_t>(hopper::Eviction::First))
               : "memory");
}

template <class T>
__device__ inline T load_shared(unsigned address) {
  return *static_cast<const T*>(__cvta_shared_to_generic(address));
}

/// As finish_output(), but accumulates with an atomic, to avoid waiting for a load. Each element
/// gets one addition, so it is deterministic.
__device__ inline void send_output(const MatMulArgs& matmul, int row, int column, float sum) {
  if (!matmul.accumulate || matmul.out.half) return finish_output(matmul, row, column, sum);
  if (column < matmul.out.width) atomicAdd(at<float>(matmul.out, row, column), sum);
}

}  // namespace godwit::cuda
