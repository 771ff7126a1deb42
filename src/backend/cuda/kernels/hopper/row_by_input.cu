#include "backend/cuda/kernels/hopper/outputs.cuh"
#include "backend/cuda/kernels/packed_panels.cuh"

// The product of one row that is mostly zero with a packed matrix that has a row per input. Its
// time is that of its trips to memory, so it makes only two. A cluster owns a panel. Each warp
// lists the inputs of a stretch that are not zero, loads all their weights at once, and sends its
// sums straight to the blocks that write them.

namespace godwit::cuda::hopper {
namespace {

constexpr int kWarps = 8;
constexpr int kSplits = 8;
constexpr int kParts = kSplits * kWarps;
constexpr int kQuads = kWarp / kSplits;  // Of outputs, that a block writes.
constexpr int kQuarters = 4;  // The lanes that take different inputs of the same outputs.

/// To the same place in a block of the cluster, whose barrier counts the bytes.
__device__ void send(int block, Quad& to, Quad values, Barrier& barrier) {
  asm volatile(
      "{ .reg .b32 to, twin; mapa.shared::cluster.u32 to, %0, %2; "
      "mapa.shared::cluster.u32 twin, %1, %2; "
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {%3, %4, %5, %6}, "
      "[twin]; }" ::"r"(shared_address(&to)),
      "r"(barrier.address()), "r"(block), "f"(values[0]), "f"(values[1]), "f"(values[2]),
      "f"(values[3])
      : "memory");
}

/// The inputs of a stretch that are not zero, and then zeros that fill up the last eight.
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

/// For a warp: adds the products of the listed inputs, which count from `first`. Lane n has the
/// outputs from 4n on. The tensor cores take neighbouring outputs as if they were inputs, and the
/// eight columns, which a single row leaves free, keep them apart.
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

/// Few registers let it start beside the kernel before.
template <class Codes>
__global__ void __launch_bounds__(kWarps* kWarp, sizeof(Gathered<Codes>) > 16 ? 3 : 4)
    row_by_input_kernel(const __grid_constant__ ProductArgs product) {
  __shared__ List lists[kWarps];
  __shared__ Quad gathered[kWarps * kWarp];
  __shared__ Barrier full;

  if (threadIdx.x == 0) {
    full.init(1);
    full.arrive_and_promise(sizeof gathered);
    Barrier::publish();
  }
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
  const int lane = threadIdx.x % kWarp;
  const int part = blockIdx.x * kWarps + warp;
  const int share = ((product.in.stride / kRun - 1) / kParts + 1) * kRun;
  const int end = min((part + 1) * share, product.in.stride);
  const Panel<Codes> panel(product.matrix, blockIdx.y * kPanelOutputs + lane / 4 * kLaneOutputs);
  List& list = lists[warp];
  await_previous();
  release_next();

  Quad sums{};
#pragma unroll 1
  for (int first = part * share; first < end; first += kStretch) {
    const int own = first + lane * kRun;
    const auto x = bit_cast<Words>(
        own < end ? *reinterpret_cast<const uint4*>(at<__half>(product.in, 0, own)) : uint4{});
    const int count = list_nonzero(x, [&](int entry, int i) {
      list.values[entry] = x[i / 2] >> i % 2 * 16;
      list.places[entry] = lane * kRun + i;
    });
    if (lane < 2 * kQuarters) list.values[count + lane] = list.places[count + lane] = 0;
    __syncwarp();
    multiply_listed(sums, panel, book_of(product.matrix.format), list, first, count);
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
  if (lane < kQuads && column < product.out.width)
    write_quad({product.out, product.activation, product.accumulate}, 0, column, total);
}

}  // namespace

void row_product_by_input(const PackedTarget& target, const ProductArgs& product) {
  launch(target.queue,
         product.matrix.format.bits == 8 ? row_by_input_kernel<ByteCodes>
                                         : row_by_input_kernel<NibbleCodes>,
         {.grid = dim3(kSplits, ceil_div(product.out.width, kPanelOutputs)),
          .threads = kWarps * kWarp,
          .cluster = kSplits},
         product);
}

}  // namespace godwit::cuda::hopper
