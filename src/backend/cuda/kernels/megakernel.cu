#include <algorithm>
#include <new>

#include "backend/cuda/kernels/mega_head.cuh"
#include "backend/cuda/kernels/quantised_gather.cuh"

// A layer is five phases, and each waits only for the values that it needs from the one before:
//
//   1. Every block normalises and mixes the whole residual stream, and projects some rows of it.
//   2. A block for each head runs the time mix. If heads are few, those blocks skip phases 1 and 3,
//      and load their state and weights meanwhile.
//   3. Every block adds the output matrix's product to its own channels of the residual stream.
//   4. Every block normalises and mixes again, computes some hidden units, and sums the down
//      matrix's rows for those that fire.
//   5. Every block adds up all blocks' sums for its own channels, in a fixed order.
//
// Each phase depends, through the others, on every reader of its mailbox in the layer before. So a
// mailbox is never overwritten too soon.

namespace godwit::cuda::mega {
namespace {

static_assert(kMostWidth == kThreads * kPiece);

/// Offsets in floats. The first word counts the layers that all launches have run.
struct Mailboxes {
  __host__ __device__ explicit Mailboxes(const Args& args)
      : projections(att + args.width),
        gated(projections + mailbox_offset(kValue, args.width) + args.width),
        ffn(gated + args.width),
        sums(ffn + args.width),
        end(sums + args.width * args.blocks) {}

  int att = kCacheLine / sizeof(float);
  int projections, gated, ffn;
  int sums;  ///< [channel / 4][block][channel % 4]
  int end;
};

__host__ __device__ int blocks_with_rows(const Args& args) {
  return args.blocks - args.first_block[0];
}

/// The dynamic shared memory, as offsets in floats. The warps' slots come first.
struct SharedLayout {
  __host__ __device__ explicit SharedLayout(const Args& args)
      : first_values(kWarps * args.slot_room / sizeof(float)),
        x(first_values + (args.width / kHead + args.blocks - 1) / args.blocks * kHead),
        normed(x + most_tiles(args.width, blocks_with_rows(args)) * kTileOutputs),
        hidden(normed + normed - x),
        sums(hidden + most_tiles(args.hidden, args.blocks) * kTileOutputs),
        end(sums + max(args.sum_floats, 2 * (sums - hidden))) {}

  int first_values;
  int x, normed;  ///< The block's channels of the residual stream, and of its last norm.
  int hidden;
  int sums;  ///< For Gemv, and then for the list of active inputs.
  int end;
};

/// The most that the kernel declares. With this, a block fits each GPU from sm_80 on.
constexpr int kMostStaticBytes = 26 << 10;
constexpr int kMostDynamicBytes = (kArchitecture == 80 ? 163 << 10 : kArchitecture == 90 ? 227 << 10 : 99 << 10) - kMostStaticBytes;

__device__ unsigned* rounds_of(const Args& args) { return reinterpret_cast<unsigned*>(args.mailboxes); }

/// What a block works out once. It stays in shared memory, since registers are short.
struct Plan {
  __device__ Plan(const Args& given, int slot)
      : args(given), boxes(given), layout(given), slot_offset(slot * given.slot_bytes) {
    const int block = blockIdx.x;
    while (block >= given.first_block[projection + 1]) ++projection;
    const int first = given.first_block[projection];
    projected = Range::of(given.outputs[projection] / kTileOutputs, block - first,
                          given.first_block[projection + 1] - first);
    if (block >= given.first_block[0]) {
      channels = Range::of(given.width / kTileOutputs, block - given.first_block[0],
                           blocks_with_rows(given));
    }
    units = Range::of(given.hidden / kTileOutputs, block, given.blocks);
    projected_box = boxes.projections + mailbox_offset(projection, given.width) + projected.first * kTileOutputs;
    if (block * kHead < given.width)
      log_size =
          Int16Head(given.layers->heads + slot_offset, given.width / kHead, block).header().size;
    per_channel = 1 / static_cast<float>(given.width);
  }

  Args args;
  Mailboxes boxes;
  SharedLayout layout;
  std::int64_t slot_offset;
  unsigned first_round = *rounds_of(args) + 1;
  int projection = 0;
  // The ranges count tiles of outputs.
  Range projected;
  Range channels{};   ///< Of the residual stream.
  Range units;        ///< Hidden units.
  int projected_box;  ///< Where it sends its part of the projection.
  float per_channel;
  int log_size = 0;
  Progress progress;

  [[nodiscard]] __device__ bool has_rows() const {
    return static_cast<int>(blockIdx.x) >= args.first_block[0];
  }
  [[nodiscard]] __device__ bool has_head() const { return blockIdx.x * kHead < args.width; }
  [[nodiscard]] __device__ Range projected_in(const Layer& layer) const {
    return has_rows() && layer.outputs[projection] > 0 ? projected : Range{};
  }
};

union Vectors {
  SplitVector<kMostWidth> inputs;  ///< Of the next GEMV.
  HeadMixer::Memory head;
};

/// Shared memory for a type that has a constructor.
template <class T>
struct Room {
  uint4 words[(sizeof(T) + sizeof(uint4) - 1) / sizeof(uint4)];

  __device__ T& operator*() { return *static_cast<T*>(static_cast<void*>(words)); }
};

__shared__ Vectors vectors;
__shared__ Room<Plan> block_plan;
__shared__ Room<Layer> layers[2];  ///< The present one and the next.

/// The prefetching warp's work. Lane n describes the nth matrix that the block reads in a layer.
__device__ void prefetch_weights(Plan& plan) {
  constexpr int kMatrices = kLowRanks + 3;
  const int lane = lane_index();
  const auto stretch_in = [&](int index) -> PrefetchList::Stretch {
    if (lane >= kMatrices || index >= plan.args.layer_count) return {};
    const Layer& layer = plan.args.layers[index];
    const Weights* weights = &layer.projections[plan.projection];
    Range tiles = plan.projected_in(layer);
    if (lane > kLowRanks) {
      weights = lane == kLowRanks + 1 ? &layer.output : &layer.up;
      tiles = lane == kLowRanks + 1 ? plan.channels : plan.units;
    } else if (lane > 0) {
      weights = &layer.expansions[lane - 1];
      tiles = {static_cast<int>(blockIdx.x) * HeadMixer::kHeadTiles, plan.has_head() ? HeadMixer::kHeadTiles : 0};
    }
    const unsigned bytes = weights->output_tile_bytes();
    return {weights->data + std::int64_t{tiles.first} * bytes, tiles.size * bytes};
  };
  Prefetcher prefetcher(plan.args.pace, plan.progress);
  PrefetchList::Stretch next = stretch_in(0);
#pragma unroll 1
  for (int index = 0; index < plan.args.layer_count; ++index) {
    const PrefetchList::Stretch own = next;
    next = stretch_in(index + 1);
#pragma unroll 1
    for (int n = 0; n < kMatrices; ++n) {
      prefetcher.take(reinterpret_cast<const std::byte*>(__shfl_sync(
                          kAllLanes, reinterpret_cast<std::uintptr_t>(own.start), n)),
                      __shfl_sync(kAllLanes, own.bytes, n));
    }
  }
}

/// The phases of one layer, in one block.
template <bool kQuantised, bool kHint>
class Phases {
  using Gemv = mega::Gemv<kQuantised, kHint>;

 public:
  /// `mean` is that of the residual stream at the last norm.
  __device__ Phases(int index, float mean) : index_(index), mean_(mean) {}

  __device__ void mark(int i) const { if (args_.trace && index_ == 6 && threadIdx.x == 0) args_.trace[blockIdx.x * 16 + i] = clock(); }  // TEMP
  [[nodiscard]] __device__ float mean() const { return mean_; }

  __device__ void project() {
    const int p = plan_.projection;
    Gemv gemv(layer_.projections[p], plan_.projected_in(layer_), gemv_memory());
    shift_and_mix(layer_.att, layer_.amounts[layer_.outputs[p] > 0 ? p : 0], [&](Quads& x) {
      start_around(gemv, [&] {
        index_ == 0 ? for_each_quad([&](int n, int channel) { x[n] = load<4>(args_.x + channel); })
                    : receive(plan_.boxes.att, x);
      });
    });
    mark(1);  // TEMP
    gemv.multiply(vectors.inputs, [&](int row, float sum) {
      mail_.send(mailbox(plan_.projected_box) + row, activate(args_.activations[p], sum));
    });
  }

  __device__ void mix_heads() {
#pragma unroll 1
    for (int n = 0, head = blockIdx.x; head < args_.width / kHead; ++n, head += gridDim.x) {
      HeadMixer(layer_, args_.width, plan_.slot_offset, head)
          .run<kQuantised, kHint>(plan_.log_size, mail_, mailbox(plan_.boxes.projections),
               shared_ + plan_.layout.first_values + n * kHead, mailbox(plan_.boxes.gated),
               vectors.head, gemv_memory());
    }
    if (threadIdx.x > 0) return;
    int bytes = 0;
    for (const Weights& weights : layer_.expansions) bytes += weights.output_tile_bytes();
    plan_.progress.pass(HeadMixer::kHeadTiles * bytes);
  }

  __device__ void add_output() {
    Gemv gemv(layer_.output, plan_.channels, gemv_memory());
    Quads gated = {};
    start_around(gemv, [&] { receive(plan_.boxes.gated, gated); });
    mark(4);  // TEMP
    for_each_quad([&](int n, int channel) { vectors.inputs.set(channel, gated[n]); });
    gemv.multiply(vectors.inputs, [&](int row, float sum) {
      mail_.send(mailbox(plan_.boxes.ffn) + first_channel() + row, shared_[plan_.layout.x + row] + sum);
      keep_normed(layer_.att, row);
    });
  }

  /// It also copies the next layer's description, between two of its barriers.
  __device__ void feed_forward() {
    const int next_layer = min(index_ + 1, args_.layer_count - 1);
    Gemv gemv(layer_.up, plan_.units, gemv_memory());
    const bool copies = threadIdx.x < sizeof(Layer) / sizeof(uint4);
    const uint4 word =
        copies ? reinterpret_cast<const uint4*>(args_.layers + next_layer)[threadIdx.x] : uint4{};
    shift_and_mix(layer_.ffn, layer_.ffn_amount, [&](Quads& x) {
      start_around(gemv, [&] { receive(plan_.boxes.ffn, x); });
    });
    mark(6);  // TEMP
    if (copies) layers[1 - index_ % 2].words[threadIdx.x] = word;
    if (gathers()) PanelGather(layer_.down, first_output()).prefetch_scales(first_unit(), units());
    gemv.multiply(vectors.inputs, [&](int row, float sum) {
      shared_[plan_.layout.hidden + row] = activate(Activation::ReluSquared, sum);
    });
    sync_workers();
  }

  __device__ void sum_units() {
    const float* hidden = shared_ + plan_.layout.hidden;
    const auto send = [&](int column, const Quad& sums) {
      if (column < args_.width)
        mail_.send(mailbox(plan_.boxes.sums) + column * gridDim.x + blockIdx.x * 4, sums);
    };
    if (gathers()) {
      PanelGather gather(layer_.down, first_output());
      gather.add(hidden, first_unit(), units());
      for (int n = 0; n < 2; ++n) send(first_output() + gather.own_quad(n), gather.sums[n]);
    }
    if (kQuantised && layer_.down.format.bits > 0) return;

    __shared__ int length;
    auto* list = reinterpret_cast<ActiveInput*>(shared_ + plan_.layout.sums);
    if (threadIdx.x < kWarp) {
      const int active = list_active(hidden, units(), args_.width, list);
      if (threadIdx.x == 0) length = active;
    }
    sync_workers();
    const int column = fresh_thread_index() * kPiece;
    if (column >= args_.width) return;
    const Floats<kPiece> sums = sum_rows(at<__half>(layer_.down.rows, first_unit(), column), list, length);
    for (int i = 0; i < kPiece; i += 4) send(column + i, {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  }

  /// A warp takes four channels at a time.
  __device__ void add_sums() {
    constexpr int kInFlight = 5;
    const int lane = static_cast<int>(fresh_thread_index() % kWarp);
#pragma unroll 1
    for (int row = warp_index() * 4; row < plan_.channels.size * kTileOutputs; row += kWarps * 4) {
      const unsigned channel = first_channel() + row;
      const float* sums = mailbox(plan_.boxes.sums) + channel * gridDim.x;
      Quad total{};
#pragma unroll 1
      for (unsigned first = lane; first < gridDim.x; first += kInFlight * kWarp) {
        const float* from[kInFlight];
        Quad parts[kInFlight];
#pragma unroll
        for (int n = 0; n < kInFlight; ++n)
          from[n] = first + n * kWarp < gridDim.x ? sums + (first + n * kWarp) * 4 : nullptr;
        mail_.receive(from, parts);
#pragma unroll
        for (int n = 0; n < 4 * kInFlight; ++n) total[n % 4] += parts[n / 4][n % 4];
      }
      float own = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float sum = warp_sum(total[i]);
        own = lane == i ? sum : own;
      }
      if (lane >= 4) continue;
      own += shared_[plan_.layout.x + row + lane];
      if (index_ + 1 == args_.layer_count) {
        args_.x[channel + lane] = own;
      } else {
        Mail(plan_.first_round + index_ + 1).send(mailbox(plan_.boxes.att) + channel + lane, own);
      }
      keep_normed(layer_.ffn, row + lane);
    }
  }

 private:
  /// A thread has up to this many quads of a whole vector.
  static constexpr int kQuads = kMostWidth / kThreads / 4;
  using Quads = Quad[kQuads];

  template <class Wait>
  __device__ void start_around(Gemv& gemv, const Wait& wait) const {
    if (args_.pace.early) gemv.start();
    if (has_quads()) wait();
    if (!args_.pace.early) gemv.start();
  }

  /// Calls visit(n, channel) for this thread's quads of a whole vector.
  template <class Visit>
  __device__ void for_each_quad(const Visit& visit) const {
#pragma unroll
    for (int n = 0; n < kQuads; ++n) {
      if (const int channel = (n * kThreads + fresh_thread_index()) * 4; channel < args_.width)
        visit(n, channel);
    }
  }

  __device__ void receive(int box, Quads& values) const {
    const float* from[kQuads] = {};
    for_each_quad([&](int n, int channel) { from[n] = mailbox(box) + channel; });
    mail_.receive(from, values);
  }

  /// Sets the inputs from the residual stream, of which fetch(x) gets this thread's quads.
  template <class Fetch>
  __device__ void shift_and_mix(const Shifted& shifted, const float* amount, const Fetch& fetch) {
    __shared__ Pair warp_sums[kWarps];
    const bool busy = has_quads();
    Quads weight = {}, bias = {}, amounts = {}, previous = {}, x = {};
    for_each_quad([&](int n, int channel) {
      weight[n] = load_global(shifted.norm.weight + channel);
      bias[n] = load_global(shifted.norm.bias + channel);
      amounts[n] = load_global(amount + channel);
      previous[n] = load_global(state_of(shifted) + channel);
    });
    fetch(x);

    // The last mean is near this one, so the one-pass variance does not cancel.
    Pair sums{};
    for_each_quad([&](int n, int /*channel*/) {
      for (int i = 0; i < 4; ++i) {
        sums[0] += x[n][i] - mean_;
        sums[1] += (x[n][i] - mean_) * (x[n][i] - mean_);
      }
    });
    for (int i = 0; busy && i < 2; ++i) sums[i] = warp_sum(sums[i]);
    if (lane_index() == 0) warp_sums[warp_index()] = sums;
    sync_workers();
    if (!busy) return;
    sums = warp_sums[threadIdx.x % kWarps];
    for (int i = 0; i < 2; ++i) sums[i] = warp_sum<kWarps>(sums[i]) * plan_.per_channel;
    const float scale = rsqrtf(fabsf(sums[1] - sums[0] * sums[0]) + shifted.norm.epsilon);
    mean_ += sums[0];

    for_each_quad([&](int n, int channel) {
      Quad normed, mixed;
      for (int i = 0; i < 4; ++i) {
        normed[i] = (x[n][i] - mean_) * scale * weight[n][i] + bias[n][i];
        mixed[i] = mix(normed[i], previous[n][i], amounts[n][i]);
      }
      if (shifted.gain != nullptr) {
        const Quad gain = load_global(shifted.gain + channel);
        for (int i = 0; i < 4; ++i) mixed[i] *= gain[i];
      }
      vectors.inputs.set(channel, mixed);
      const int row = channel - first_channel();
      if (row < 0 || row >= plan_.channels.size * kTileOutputs) return;
      store(shared_ + plan_.layout.x + row, x[n]);
      store(shared_ + plan_.layout.normed + row, normed);
    });
  }

  /// Replaces a channel of a token shift's state, once every block must have read the old one.
  __device__ void keep_normed(const Shifted& shifted, int row) const {
    state_of(shifted)[first_channel() + row] = shared_[plan_.layout.normed + row];
  }

  [[nodiscard]] __device__ bool has_quads() const { return warp_index() * kWarp * 4 < args_.width; }
  [[nodiscard]] __device__ int first_channel() const { return plan_.channels.first * kTileOutputs; }
  [[nodiscard]] __device__ GemvMemory gemv_memory() const {
    return {reinterpret_cast<std::byte*>(shared_) + warp_index() * args_.slot_room, args_.slot_room,
            shared_ + plan_.layout.sums, &plan_.progress};
  }
  __device__ static Quad load_global(const float* from) {
    return bit_cast<Quad>(__ldcg(reinterpret_cast<const float4*>(from)));
  }
  [[nodiscard]] __device__ float* state_of(const Shifted& shifted) const {
    return reinterpret_cast<float*>(shifted.state + plan_.slot_offset);
  }
  [[nodiscard]] __device__ float* mailbox(int offset) const { return args_.mailboxes + offset; }
  [[nodiscard]] __device__ int first_unit() const { return plan_.units.first * kTileOutputs; }
  [[nodiscard]] __device__ int units() const { return plan_.units.size * kTileOutputs; }
  /// The warp's first output of a quantised down matrix.
  __device__ static int first_output() { return warp_index() * PanelGather::kOutputs; }
  [[nodiscard]] __device__ bool gathers() const {
    return kQuantised && layer_.down.format.bits > 0 && first_output() < args_.width;
  }

  int index_;
  float mean_;
  Plan& plan_ = *block_plan;
  const Args& args_ = plan_.args;
  const Layer& layer_ = *layers[index_ % 2];
  const Mail mail_{plan_.first_round + index_};
  float* const shared_ = &dynamic_shared<float, kMostDynamicBytes>();
};

template <bool kQuantised, bool kHint>
__device__ void run_layers() {
  const Plan& plan = *block_plan;
  const Quad some = load<4>(plan.args.x);
  float mean = (some[0] + some[1] + some[2] + some[3]) / 4;
#pragma unroll 1
  for (int n = 0; n < plan.args.layer_count; ++n) {
    Phases<kQuantised, kHint> phases(n, mean);
    phases.mark(0); phases.mark(1);  // TEMP
    if (plan.has_rows()) phases.project();
    phases.mark(2);  // TEMP
    if (plan.has_head()) phases.mix_heads();
    phases.mark(3); phases.mark(4);  // TEMP
    if (plan.channels.size > 0) phases.add_output();
    phases.mark(5);  // TEMP
    phases.feed_forward();
    phases.mark(7);  // TEMP
    phases.sum_units();
    phases.mark(8);  // TEMP
    phases.add_sums();
    phases.mark(9);  // TEMP
    mean = phases.mean();
  }
  // This block has channels, so it has heard from every block.
  if (blockIdx.x + 1 == gridDim.x && threadIdx.x == 0)
    *rounds_of(plan.args) = plan.first_round - 1 + plan.args.layer_count;
}

template <bool kQuantised, bool kHint>
__global__ void __launch_bounds__(kThreads + kWarp, 1)
    megakernel(StepView step, const __grid_constant__ Args args) {
  // Older GPUs lack the shared memory.
  if (kArchitecture < 80) return __trap();
  const StepRow token = step.rows[0];
  if (token.length != 1) return;
  if (threadIdx.x == kThreads) new (&*block_plan) Plan(args, token.slot);
  if (threadIdx.x < sizeof(Layer) / sizeof(uint4))
    layers[0].words[threadIdx.x] = reinterpret_cast<const uint4*>(args.layers)[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < kThreads) return run_layers<kQuantised, kHint>();
  if (args.pace.lead > 0) prefetch_weights(*block_plan);
}

int dynamic_bytes_of(const Args& args) {
  return SharedLayout(args).end * static_cast<int>(sizeof(float));
}

}  // namespace

std::size_t mailbox_floats(const Args& args) { return Mailboxes(args).end; }

int shared_bytes(const Args& args) { return kMostStaticBytes + dynamic_bytes_of(args); }

void decode(cudaStream_t stream, StepView step, const Args& args) {
  launch({stream}, args.quantised ? (args.hint ? megakernel<true, true> : megakernel<true, false>) : (args.hint ? megakernel<false, true> : megakernel<false, false>),
         {.grid = dim3(args.blocks),
          .threads = kThreads + kWarp,
          .shared = dynamic_bytes_of(args),
          .cached = true,
          .cooperative = true},
         step, args);
}

}  // namespace godwit::cuda::mega
