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

/// A block's rows of a matrix come in these.
__host__ __device__ int grain_of(const Args& args) { return args.quantised ? kTileOutputs : 1; }
__host__ __device__ int channel_grain_of(const Args& args) {
  return args.quantised ? kTileOutputs : kPiece;
}

__host__ __device__ int blocks_with_rows(const Args& args) {
  return args.blocks - args.first_block[0];
}

__host__ __device__ int most_channels(const Args& args) {
  return most_of(args.width, blocks_with_rows(args), channel_grain_of(args));
}

/// The dynamic shared memory, as offsets in floats. The warps' slots come first.
struct SharedLayout {
  __host__ __device__ explicit SharedLayout(const Args& args)
      : first_values(kWarps * args.slot_room / sizeof(float)),
        x(first_values + most_of(args.width / kHead, args.blocks) * kHead),
        normed(x + most_channels(args)),
        hidden(normed + normed - x),
        sums(hidden + most_of(args.hidden, args.blocks, max(grain_of(args), 2))) {}

  int first_values;
  int x, normed;  ///< The block's channels of the residual stream, and of its last norm.
  int hidden;
  int sums;  ///< For the GEMVs, and then for the list of active inputs. They go on to the end.
};

/// What the kernels declare, and what each GPU then has left.
__host__ __device__ constexpr int most_static_bytes(bool quantised) {
  return (quantised ? 26 : 32) << 10;
}
constexpr int kBlockBytes = (kArchitecture == 80 ? 163 : kArchitecture == 90 ? 227 : 99) << 10;

/// What a block works out once. It stays in shared memory, since registers are short.
struct Plan {
  __device__ Plan(const Args& given, int slot)
      : args(given), boxes(given), layout(given), slot_offset(slot * given.slot_bytes) {
    const int block = blockIdx.x;
    while (block >= given.first_block[projection + 1]) ++projection;
    const int first = given.first_block[projection];
    projected = Range::of(given.outputs[projection], block - first,
                          given.first_block[projection + 1] - first, grain_of(given));
    if (block >= given.first_block[0]) {
      channels = Range::of(given.width, block - given.first_block[0], blocks_with_rows(given),
                           channel_grain_of(given));
    }
    // Equal shares of hidden units mostly lie within one panel.
    const int share = most_of(given.hidden, given.blocks, grain_of(given));
    units = {min(block * share, given.hidden), max(min(share, given.hidden - block * share), 0)};
    projected_box = boxes.projections + mailbox_offset(projection, given.width) + projected.first;
    if (block * kHead < given.width)
      log_size =
          Int16Head(given.layers->heads + slot_offset, given.width / kHead, block).header().size;
    per_channel = 1 / static_cast<float>(given.width);
  }

  Args args;
  Mailboxes boxes;
  SharedLayout layout;
  std::int64_t slot_offset;
  int projection = 0;
  Range projected;    ///< Its rows of that projection.
  int projected_box;  ///< Where it sends them.
  float per_channel;
  int log_size = 0;
  Range channels{};  ///< Of the residual stream.
  Range units;       ///< Hidden units.
};

/// Shared memory for a type that has a constructor.
template <class T>
struct Room {
  uint4 words[(sizeof(T) + sizeof(uint4) - 1) / sizeof(uint4)];

  __device__ T& operator*() { return *static_cast<T*>(static_cast<void*>(words)); }
};

template <bool kQuantised>
class Block {
  using Gemv = std::conditional_t<kQuantised, TileGemv, mega::Gemv>;
  using HeadMixer = mega::HeadMixer<std::conditional_t<kQuantised, TileExpansion, Expansion>>;

 public:
  struct Memory {
    union {
      Gemv::Inputs inputs;  ///< Of the next GEMV.
      HeadMixer::Memory head;
    };
    Room<Plan> plan;
    Room<Layer> layers[2];  ///< The present one and the next.
    Seat seats[kWarps];
  };

  __device__ explicit Block(Memory& memory)
      : memory_(memory), plan_(*memory.plan), args_(plan_.args) {}

  __device__ __forceinline__ void run() {
    const unsigned first_round = *rounds() + 1;
    const Quad some = load<4>(args_.x);
    mean_ = (some[0] + some[1] + some[2] + some[3]) / 4;
    const bool has_rows = static_cast<int>(blockIdx.x) >= args_.first_block[0];

#pragma unroll 1
    for (int n = 0; n < args_.layer_count; ++n) {
      const Layer& layer = *memory_.layers[n % 2];
      Room<Layer>& next = memory_.layers[1 - n % 2];
      const Mail mail(first_round + n);
      const bool last = n + 1 == args_.layer_count;
      if (has_rows) project(layer, mail, n == 0);
      mix_heads(layer, mail);
      if (plan_.channels.size > 0) add_output(layer, mail);
      find_units(layer, mail, args_.layers[last ? n : n + 1], next);
      sum_units(layer.down, mail);
      if (!last && has_rows) prefetch_rows((*next).projections[plan_.projection], plan_.projected);
      add_sums(layer, mail, [&](int channel, float value) {
        last ? void(args_.x[channel] = value)
             : Mail(first_round + n + 1).send(mailbox(plan_.boxes.att) + channel, value);
      });
    }
    // This block has channels, so it has heard from every block.
    if (blockIdx.x + 1 == gridDim.x && threadIdx.x == 0)
      *rounds() = first_round - 1 + args_.layer_count;
  }

 private:
  /// A thread has up to this many quads of a whole vector.
  static constexpr int kQuads = kMostWidth / kThreads / 4;
  using Quads = Quad[kQuads];

  __device__ __forceinline__ void project(const Layer& layer, const Mail& mail, bool first_layer) {
    const int p = plan_.projection;
    const bool present = layer.outputs[p] > 0;
    Gemv gemv(place(), layer.projections[p], present ? plan_.projected : Range{});
    shift_and_mix(layer.att, layer.amounts[present ? p : 0], [&](Quads& x) {
      first_layer ? for_each_quad([&](int n, int channel) { x[n] = load<4>(args_.x + channel); })
                  : receive(mail, plan_.boxes.att, x);
    });
    gemv.multiply(memory_.inputs, shared_ + plan_.layout.sums, [&](int row, float sum) {
      mail.send(mailbox(plan_.projected_box) + row, activate(args_.activations[p], sum));
    });
  }

  __device__ __forceinline__ void mix_heads(const Layer& layer, const Mail& mail) {
#pragma unroll 1
    for (int n = 0, head = blockIdx.x; head < args_.width / kHead; ++n, head += gridDim.x) {
      HeadMixer(layer, args_.width, plan_.slot_offset, head)
          .run(place(), memory_.head, plan_.log_size, mail, mailbox(plan_.boxes.projections),
               shared_ + plan_.layout.first_values + n * kHead, mailbox(plan_.boxes.gated));
    }
  }

  __device__ __forceinline__ void add_output(const Layer& layer, const Mail& mail) {
    Gemv gemv(place(), layer.output, plan_.channels);
    Quads gated = {};
    receive(mail, plan_.boxes.gated, gated);
    for_each_quad([&](int n, int channel) { memory_.inputs.set(channel, gated[n]); });
    gemv.multiply(memory_.inputs, shared_ + plan_.layout.sums, [&](int row, float sum) {
      mail.send(mailbox(plan_.boxes.ffn) + plan_.channels.first + row,
                shared_[plan_.layout.x + row] + sum);
      keep_normed(layer.att, row);
    });
  }

  /// It also copies the next layer's description, between two of its barriers.
  __device__ __forceinline__ void find_units(const Layer& layer, const Mail& mail,
                                             const Layer& next, Room<Layer>& room) {
    Gemv gemv(place(), layer.up, plan_.units);
    shift_and_mix(layer.ffn, layer.ffn_amount,
                  [&](Quads& x) { receive(mail, plan_.boxes.ffn, x); });
    if (threadIdx.x < sizeof(Layer) / sizeof(uint4))
      copy_async(room.words + threadIdx.x, reinterpret_cast<const uint4*>(&next) + threadIdx.x, 16);
    if (is_gathered(layer.down) && first_output() < args_.width)
      PanelGather(layer.down, first_output()).prefetch_scales(plan_.units.first, plan_.units.size);
    gemv.multiply(memory_.inputs, shared_ + plan_.layout.sums, [&](int row, float sum) {
      shared_[plan_.layout.hidden + row] = activate(Activation::ReluSquared, sum);
    });
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  }

  __device__ __forceinline__ void sum_units(const Matrix& down, const Mail& mail) {
    __shared__ int length;
    const float* hidden = shared_ + plan_.layout.hidden;
    const auto send = [&](int column, const Quad& sums) {
      mail.send(mailbox(plan_.boxes.sums) + column * gridDim.x + blockIdx.x * 4, sums);
    };
    if (is_gathered(down)) {
      const int first = first_output();
      if (first >= args_.width) return;
      PanelGather gather(down, first);
      gather.add(plan_.units.first, plan_.units.size,
                 *reinterpret_cast<PanelGather::List*>(place().slots),
                 [&](int n) { return hidden[n]; });
      __syncwarp();
      for (int n = 0; n < 2; ++n) {
        if (first + gather.own_quad(n) < args_.width)
          send(first + gather.own_quad(n), gather.sums[n]);
      }
      return;
    }

    auto* list = reinterpret_cast<ActiveInput*>(shared_ + plan_.layout.sums);
    if (threadIdx.x < kWarp) {
      const int count = list_active(hidden, plan_.units.size, args_.width, list);
      if (threadIdx.x == 0) length = count;
    }
    __syncthreads();
    const int column = threadIdx.x * kPiece;
    if (column >= args_.width) return;
    const Floats<kPiece> sums = sum_rows<(kQuantised ? 16 : 20)>(
        at<__half>(down.rows, plan_.units.first, column), list, length);
    for (int i = 0; i < kPiece; i += 4)
      send(column + i, {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  }

  /// A warp takes four channels at a time, and calls finish(channel, value) for each.
  template <class Finish>
  __device__ void add_sums(const Layer& layer, const Mail& mail, const Finish& finish) {
    constexpr int kInFlight = 5;
#pragma unroll 1
    for (int row = warp_index() * 4; row < plan_.channels.size; row += kWarps * 4) {
      const unsigned channel = plan_.channels.first + row;
      const float* sums = mailbox(plan_.boxes.sums) + channel * gridDim.x;
      Quad total{};
#pragma unroll 1
      for (unsigned first = lane_index(); first < gridDim.x; first += kInFlight * kWarp) {
        const float* from[kInFlight];
        Quad parts[kInFlight];
#pragma unroll
        for (int n = 0; n < kInFlight; ++n)
          from[n] = first + n * kWarp < gridDim.x ? sums + (first + n * kWarp) * 4 : nullptr;
        mail.receive(from, parts);
#pragma unroll
        for (int n = 0; n < 4 * kInFlight; ++n) total[n % 4] += parts[n / 4][n % 4];
      }
      float own = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float sum = warp_sum(total[i]);
        own = lane_index() == i ? sum : own;
      }
      if (lane_index() >= 4) continue;
      finish(channel + lane_index(), shared_[plan_.layout.x + row + lane_index()] + own);
      keep_normed(layer.ffn, row + lane_index());
    }
  }

  /// Calls visit(n, channel) for this thread's quads of a whole vector.
  template <class Visit>
  __device__ void for_each_quad(const Visit& visit) const {
#pragma unroll
    for (int n = 0; n < kQuads; ++n) {
      if (const int channel = (n * kThreads + threadIdx.x) * 4; channel < args_.width)
        visit(n, channel);
    }
  }

  __device__ void receive(const Mail& mail, int box, Quads& values) const {
    const float* from[kQuads] = {};
    for_each_quad([&](int n, int channel) { from[n] = mailbox(box) + channel; });
    mail.receive(from, values);
  }

  /// Sets the inputs from the residual stream, of which fetch(x) gets this thread's quads.
  template <class Fetch>
  __device__ void shift_and_mix(const Shifted& shifted, const float* amount, const Fetch& fetch) {
    __shared__ Pair warp_sums[kWarps];
    const bool busy = warp_index() * kWarp * 4 < args_.width;
    Quads weight = {}, bias = {}, amounts = {}, previous = {}, x = {};
    for_each_quad([&](int n, int channel) {
      weight[n] = load_global(shifted.norm.weight + channel);
      bias[n] = load_global(shifted.norm.bias + channel);
      amounts[n] = load_global(amount + channel);
      previous[n] = load_global(state_of(shifted) + channel);
    });
    if (busy) fetch(x);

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
    __syncthreads();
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
      if (kQuantised && shifted.gain != nullptr) {
        const Quad gain = load_global(shifted.gain + channel);
        for (int i = 0; i < 4; ++i) mixed[i] *= gain[i];
      }
      memory_.inputs.set(channel, mixed);
      const int row = channel - plan_.channels.first;
      if (row < 0 || row >= plan_.channels.size) return;
      store(shared_ + plan_.layout.x + row, x[n]);
      store(shared_ + plan_.layout.normed + row, normed);
    });
  }

  /// Replaces a channel of a token shift's state, once every block must have read the old one.
  __device__ void keep_normed(const Shifted& shifted, int row) const {
    state_of(shifted)[plan_.channels.first + row] = shared_[plan_.layout.normed + row];
  }

  __device__ void prefetch_rows(const Weights& weights, const Range& rows) const {
    if (weights.format.bits > 0) return;
    const auto* first =
        reinterpret_cast<const __half*>(weights.data) + std::int64_t{rows.first} * args_.width;
    const int bytes =
        min(rows.size * args_.width * static_cast<int>(sizeof(__half)), args_.prefetch_bytes);
#pragma unroll 1
    for (int at = threadIdx.x * kCacheLine; at < bytes; at += kThreads * kCacheLine)
      prefetch_line(reinterpret_cast<const std::byte*>(first) + at);
  }

  __device__ static bool is_gathered(const Matrix& down) {
    return kQuantised && down.format.bits > 0;
  }
  /// The warp's first output of a quantised down matrix.
  __device__ static int first_output() {
    return static_cast<int>(fresh_thread_index() / kWarp) * PanelGather::kOutputs;
  }
  [[nodiscard]] __device__ WarpPlace place() const {
    return {memory_.seats[warp_index()],
            reinterpret_cast<std::byte*>(shared_) + warp_index() * args_.slot_room};
  }
  __device__ static Quad load_global(const float* from) {
    return bit_cast<Quad>(__ldcg(reinterpret_cast<const float4*>(from)));
  }
  [[nodiscard]] __device__ float* state_of(const Shifted& shifted) const {
    return reinterpret_cast<float*>(shifted.state + plan_.slot_offset);
  }
  [[nodiscard]] __device__ float* mailbox(int offset) const { return args_.mailboxes + offset; }
  [[nodiscard]] __device__ unsigned* rounds() const {
    return reinterpret_cast<unsigned*>(mailbox(0));
  }

  static constexpr int kMostDynamicBytes = kBlockBytes - most_static_bytes(kQuantised);

  Memory& memory_;
  const Plan& plan_;
  const Args& args_;
  float* const shared_ = &dynamic_shared<float, kMostDynamicBytes>();
  float mean_ = 0;
};

template <bool kQuantised>
__global__ void __launch_bounds__(kThreads, 1)
    megakernel(StepView step, const __grid_constant__ Args args) {
  // Older GPUs lack the shared memory.
  if (kArchitecture < 80) return __trap();
  __shared__ typename Block<kQuantised>::Memory memory;
  const StepRow token = step.rows[0];
  if (token.length != 1) return;
  if (threadIdx.x == kThreads - 1) new (&*memory.plan) Plan(args, token.slot);
  if (kQuantised && threadIdx.x == 0) blank_piece = {};
  if (lane_index() == 1) memory.seats[warp_index()] = Seat::of(warp_index(), args.width);
  if (threadIdx.x < sizeof(Layer) / sizeof(uint4))
    memory.layers[0].words[threadIdx.x] = reinterpret_cast<const uint4*>(args.layers)[threadIdx.x];
  __syncthreads();
  Block<kQuantised>(memory).run();
}

int dynamic_bytes_of(const Args& args) {
  const int units = most_of(args.hidden, args.blocks, grain_of(args));
  int rows = std::max(units, most_channels(args));
  for (int p = 0; p < kProjections; ++p)
    rows = std::max(rows, most_of(args.outputs[p], args.first_block[p + 1] - args.first_block[p]));
  const int sums = args.quantised ? args.sum_floats : Gemv::sum_floats(rows, args.width);
  return (SharedLayout(args).sums + std::max(sums, 2 * units)) * static_cast<int>(sizeof(float));
}

}  // namespace

std::size_t mailbox_floats(const Args& args) { return Mailboxes(args).end; }

int shared_bytes(const Args& args) {
  return most_static_bytes(args.quantised) + dynamic_bytes_of(args);
}

void decode(cudaStream_t stream, StepView step, const Args& args) {
  launch({stream}, args.quantised ? megakernel<true> : megakernel<false>,
         {.grid = dim3(args.blocks),
          .threads = kThreads,
          .shared = dynamic_bytes_of(args),
          .cached = true,
          .cooperative = true},
         step, args);
}

}  // namespace godwit::cuda::mega
