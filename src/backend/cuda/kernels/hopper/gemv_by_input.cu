#include "backend/cuda/kernels/hopper/epilogue.cuh"
#include "backend/cuda/kernels/quantised_panels.cuh"

// GEMV of one mostly-zero row with a quantised matrix that has a row per input. It is
// latency-bound, so it makes only two round trips to memory. A cluster owns a panel of outputs and
// splits K. Each warp lists the non-zero inputs of its stretch, loads all their weights at once,
// and sends its sums straight to the blocks that write them.

namespace godwit::cuda::hopper {
namespace {

constexpr int kWarps = 8;
constexpr int kSplits = 8;
constexpr int kParts = kSplits * kWarps;
constexpr int kQuads = kWarp / kSplits;  // Output quads that a block writes.
constexpr int kQuarters = 4;  // The lanes that take different inputs of the same outputs.

/// Stores to the same address in another block of the cluster, and signals that block's barrier.
__device__ void send(int block, Quad& to, Quad values, MBarrier& barrier) {
  asm volatile(
      "{ .reg .b32 to, twin; mapa.shared::cluster.u32 to, %0, %2; "
      "mapa.shared::cluster.u32 twin, %1, %2; "
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {%3, %4, %5, %6}, "
      "[twin]; }" ::"r"(shared_address(&to)),
      "r"(barrier.address()), "r"(block), "f"(values[0]), "f"(values[1]), "f"(values[2]),
      "f"(values[3])
      : "memory");
}

/// The non-zero inputs of a stretch, padded with zeros to a multiple of eight.
struct List {
  std::uint16_t values[kStretch + 2 * kQuarters];
  std::uint8_t places[kStretch + 2 * kQuarters];
};

/// A lane's 16 weights of one input.
template <class Codes>
struct Gathered {
  Panel<Codes>::Raw codes;
  std::uint16_t scale;

  __device__ void load(const Panel<Codes>& panel, int input) { panel.load(input, codes, scale); }

  /// Weights 4n to 4n + 3.
  __device__ uint2 halves(const Magnitudes& book, int n) const {
    const uint2 run = Codes::bytes(book, bit_cast<typename Panel<Codes>::Runs>(codes).run[n / 2]);
    const unsigned bytes = n % 2 == 0 ? run.x : run.y;
    const __half2 by = __half2half2(__ushort_as_half(scale));
    return {scaled_pair(bytes, 0, 1, by), scaled_pair(bytes, 2, 3, by)};
  }
};

/// Called by a whole warp: accumulates the listed inputs, whose indices are relative to `first`.
/// Lane n ends with outputs 4n to 4n + 3. Neighbouring outputs are laid along the MMA's K, and its
/// eight columns, which a single row leaves unused, keep their sums apart.
template <class Codes>
__device__ void multiply_listed(Quad& sums, const Panel<Codes>& panel, const Magnitudes& book,
                                const List& list, int first, int count) {
  constexpr int kInFlight = sizeof(Gathered<Codes>) > 16 ? 10 : 12;
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int done = 0; done < count; done += kInFlight * kQuarters) {
    const int own = done + lane % kQuarters;
    Gathered<Codes> weights[kInFlight];
#pragma unroll
    for (int n = 0; n < kInFlight; n += 2) {
      if (done + n * kQuarters >= count) break;
      for (int i = n; i < n + 2; ++i)
        weights[i].load(panel, first + list.places[own + i * kQuarters]);
    }
#pragma unroll
    for (int n = 0; n < kInFlight; n += 2) {
      if (done + n * kQuarters >= count) break;
      const auto value = [&](int i) {
        return unsigned{list.values[own + i * kQuarters]} << lane / 4 % 2 * 16;
      };
      const uint2 values{value(n), value(n + 1)};
#pragma unroll
      for (int quad = 0; quad < kLaneOutputs / 4; ++quad) {
        const uint2 a = weights[n].halves(book, quad);
        const uint2 b = weights[n + 1].halves(book, quad);
        multiply_add(sums, {a.x, a.y, b.x, b.y}, quad == lane / 8 ? values : uint2{});
      }
    }
  }
}

/// A low register count lets it be resident beside the previous kernel.
template <class Codes>
__global__ void __launch_bounds__(kWarps* kWarp, sizeof(Gathered<Codes>) > 16 ? 3 : 4)
    gemv_by_input_kernel(const __grid_constant__ MatMulArgs matmul) {
  __shared__ List lists[kWarps];
  __shared__ Quad gathered[kWarps * kWarp];
  __shared__ MBarrier full;

  if (threadIdx.x == 0) {
    full.init(1);
    full.arrive_expect_tx(sizeof gathered);
    MBarrier::fence_init();
  }
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
  const int lane = threadIdx.x % kWarp;
  const int part = blockIdx.x * kWarps + warp;
  const int share = ((matmul.in.stride / kRun - 1) / kParts + 1) * kRun;
  const int end = min((part + 1) * share, matmul.in.stride);
  const Panel<Codes> panel(matmul.matrix, blockIdx.y * kPanelOutputs + lane / 4 * kLaneOutputs);
  List& list = lists[warp];
  pdl_wait();
  pdl_launch_dependents();

  Quad sums{};
#pragma unroll 1
  for (int first = part * share; first < end; first += kStretch) {
    const int own = first + lane * kRun;
    const auto x = bit_cast<Words>(
        own < end ? *reinterpret_cast<const uint4*>(at<__half>(matmul.in, 0, own)) : uint4{});
    const int count = list_nonzero(x, [&](int entry, int i) {
      list.values[entry] = x[i / 2] >> i % 2 * 16;
      list.places[entry] = lane * kRun + i;
    });
    if (lane < 2 * kQuarters) list.values[count + lane] = list.places[count + lane] = 0;
    __syncwarp();
    multiply_listed(sums, panel, book_of(matmul.matrix.format), list, first, count);
  }

  send(lane / kQuads, gathered[part * kQuads + lane % kQuads], sums, full);
  if (warp > 0) return;
  full.wait(0);
  Quad total{};
#pragma unroll
  for (int n = 0; n < kWarps; ++n) {
    const Quad next = gathered[n * kWarp + lane];
    for (int i = 0; i < 4; ++i) total[i] += next[i];
  }
  for (int distance = kQuads; distance < kWarp; distance *= 2) {
    for (float& sum : total.lane) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  }
  const int column = blockIdx.y * kPanelOutputs + (blockIdx.x * kQuads + lane) * 4;
  if (lane < kQuads && column < matmul.out.width)
    write_quad({matmul.out, matmul.activation, matmul.accumulate}, 0, column, total);
}

}  // namespace

void gemv_by_input(const LaunchTarget& target, const MatMulArgs& matmul) {
  launch(target.queue,
         matmul.matrix.format.bits == 8 ? gemv_by_input_kernel<ByteCodes>
                                        : gemv_by_input_kernel<NibbleCodes>,
         {.grid = dim3(kSplits, ceil_div(matmul.out.width, kPanelOutputs)),
          .threads = kWarps * kWarp,
          .cluster = kSplits},
         matmul);
}

}  // namespace godwit::cuda::hopper
