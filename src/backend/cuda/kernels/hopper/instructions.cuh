#pragma once

#include "backend/cuda/kernels/common.cuh"
#include "backend/cuda/kernels/hopper/tensor_map.hpp"

// Wrappers of the PTX for TMA, mbarriers and wgmma.

namespace godwit::cuda::hopper {

constexpr int kWarpGroup = 4 * kWarp;
constexpr int kSquareBytes = kLineHalves * kLineBytes;
constexpr int kBoxAlignment = 1024;

/// An mbarrier in shared memory. A phase completes when all arrivals and all expected bytes are in.
class MBarrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }
  /// Makes the barriers that this thread initialised visible to TMA and the cluster.
  __device__ static void fence_init() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::
                     : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  /// Arrives at the same barrier in another block of the cluster.
  __device__ void arrive_in(int block) {
    asm volatile(
        "{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1; "
        "mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(address()),
        "r"(block)
        : "memory");
  }
  __device__ void arrive_expect_tx(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  __device__ bool test_wait(int parity) {
    int ended = 0;
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; "
        "selp.b32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(address()), "r"(parity)
        : "memory");
    return ended != 0;
  }
  __device__ void wait(int parity) {
    for (int ended = 0; ended == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; "
          "selp.b32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(address()), "r"(parity)
          : "memory");
    }
  }

  __device__ unsigned address() { return shared_address(&word_); }

 private:
  std::uint64_t word_;
};

/// A position in a pipeline's ring of stages, with the phase parity of its barriers.
struct Cursor {
  int stage = 0;
  int parity = 0;

  __device__ void advance(int stages) {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }
};

/// Dynamic shared memory, aligned for TMA. The launch must add kBoxAlignment spare bytes.
template <int kMostBytes>
__device__ inline std::byte* tma_shared() {
  std::byte* memory = &dynamic_shared<std::byte, kMostBytes>();
  return memory + -shared_address(memory) % kBoxAlignment;
}

/// L2 cache eviction hints.
enum class Eviction : std::uint64_t { Normal = 0x1000000000000000, First = 0x12F0000000000000 };

__device__ inline void prefetch_tensor_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Loads one box. Elements outside the tensor read as zeros.
__device__ inline void tma_load(unsigned to, const CUtensorMap& map, int column, int row,
                                MBarrier& barrier, Eviction eviction) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
      "l"(&map), "r"(column), "r"(row), "r"(barrier.address()),
      "l"(static_cast<std::uint64_t>(eviction))
      : "memory");
}

/// Loads a multiple of 16 consecutive bytes.
__device__ inline void bulk_load(unsigned to, const void* from, int bytes, MBarrier& barrier,
                                 Eviction eviction) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(barrier.address()), "l"(static_cast<std::uint64_t>(eviction))
      : "memory");
}

/// Loads adjacent boxes, with a map from tensor_map_3d_of().
__device__ inline void tma_load_3d(unsigned to, const CUtensorMap& map, int column, int row,
                                   MBarrier& barrier, Eviction eviction) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
      "l"(&map), "r"(0), "r"(row), "r"(column / kLineHalves), "r"(barrier.address()),
      "l"(static_cast<std::uint64_t>(eviction))
      : "memory");
}

/// Loads a box to the same address in both blocks of a cluster, and signals each block's barrier.
__device__ inline void tma_load_multicast(unsigned to, const CUtensorMap& map, int column, int row,
                                          MBarrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
      "l"(&map), "r"(column), "r"(row), "r"(barrier.address()), "h"(std::uint16_t{3})
      : "memory");
}

/// Makes this thread's writes to shared memory visible to TMA and wgmma.
__device__ inline void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Starts to store a box, or to add it to the destination. Elements outside the tensor are dropped.
__device__ inline void tma_store(unsigned from, const CUtensorMap& map, int column, int row,
                                 bool add) {
  if (add) {
    asm volatile(
        "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%1, %2}], [%3];" ::
            "l"(&map),
        "r"(column), "r"(row), "r"(from)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
        "r"(column), "r"(row), "r"(from)
        : "memory");
  }
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/// Waits until at most kPending of this thread's TMA stores are still reading shared memory.
template <int kPending>
__device__ inline void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

constexpr int kWgmmaK = 16;  ///< The K of one wgmma.

/// The shared-memory descriptor of a stage, from `first_input` on. A stage has a line per row or
/// output (K-major) or, if `by_input`, square boxes with a line per input (MN-major).
__device__ inline std::uint64_t wgmma_descriptor(unsigned stage, int first_input,
                                                 bool by_input = false) {
  constexpr std::uint64_t kEightLines = kBoxAlignment >> 4;
  constexpr unsigned kNextBox = kSquareBytes >> 4;
  constexpr std::uint64_t kSwizzle128 = std::uint64_t{1} << 62;
  const unsigned offset = first_input * (by_input ? kLineBytes : sizeof(__half));
  return kSwizzle128 | kEightLines << 32 |
         ((kNextBox << 16 | (stage & 0x3FFFF) >> 4) + (offset >> 4));
}

__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until at most kPending committed groups are running.
template <int kPending>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of the sums across this point.
template <int kCount>
__device__ inline void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// wgmma takes each accumulator as a separate operand.
// clang-format off
#define GODWIT_NAMES_4 "%0, %1, %2, %3"
#define GODWIT_NAMES_8 GODWIT_NAMES_4 \
  ", %4, %5, %6, %7"
#define GODWIT_NAMES_16 GODWIT_NAMES_8 \
  ", %8, %9, %10, %11, %12, %13, %14, %15"
#define GODWIT_NAMES_32 GODWIT_NAMES_16 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define GODWIT_NAMES_64 GODWIT_NAMES_32 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49" \
  ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define GODWIT_NAMES_96 GODWIT_NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81" \
  ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define GODWIT_NAMES_128 GODWIT_NAMES_96 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define GODWIT_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define GODWIT_SUMS_8(i) GODWIT_SUMS_4(i), GODWIT_SUMS_4(i + 4)
#define GODWIT_SUMS_16(i) GODWIT_SUMS_8(i), GODWIT_SUMS_8(i + 8)
#define GODWIT_SUMS_32(i) GODWIT_SUMS_16(i), GODWIT_SUMS_16(i + 16)
#define GODWIT_SUMS_64(i) GODWIT_SUMS_32(i), GODWIT_SUMS_32(i + 32)
#define GODWIT_SUMS_96(i) GODWIT_SUMS_64(i), GODWIT_SUMS_32(i + 64)
#define GODWIT_SUMS_128(i) GODWIT_SUMS_64(i), GODWIT_SUMS_64(i + 64)
#define GODWIT_WGMMA_SS(side, count, operands, transposed)                            \
  if constexpr (kSide == side)                                                       \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #side "k16.f32.f16.f16 {"       \
                 GODWIT_NAMES_##count "}, " operands ", 1, 1, 1, " transposed ";"    \
                 : GODWIT_SUMS_##count(0)                                            \
                 : "l"(left), "l"(right), "n"(int{kLeftByInput}), "n"(int{kRightByInput}))
// clang-format on

/// Starts sums += left · rightᵀ, with M = 64 and N = kSide. In lane 4g + c of warp w, sums[4n + i]
/// is the element (16w + g + i / 2 * 8, 8n + 2c + i % 2).
template <int kSide, bool kLeftByInput, bool kRightByInput>
__device__ inline void wgmma(float (&sums)[kSide / 2], std::uint64_t left, std::uint64_t right) {
  GODWIT_WGMMA_SS(8, 4, "%4, %5", "%6, %7");
  GODWIT_WGMMA_SS(16, 8, "%8, %9", "%10, %11");
  GODWIT_WGMMA_SS(32, 16, "%16, %17", "%18, %19");
  GODWIT_WGMMA_SS(64, 32, "%32, %33", "%34, %35");
  GODWIT_WGMMA_SS(128, 64, "%64, %65", "%66, %67");
  GODWIT_WGMMA_SS(192, 96, "%96, %97", "%98, %99");
  GODWIT_WGMMA_SS(256, 128, "%128, %129", "%130, %131");
}

}  // namespace godwit::cuda::hopper
