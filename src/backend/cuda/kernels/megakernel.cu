#include <algorithm>
#include <new>

#include "backend/cuda/kernels/mega_head.cuh"
#include "backend/cuda/kernels/mega_prefetch.cuh"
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
  int sums;  ///< As sum_offset() lays them out.
  int end;
};

/// Where a block's sum for a channel lies. Runs of channels stay together, so that a block writes
/// whole sectors.
__device__ unsigned sum_offset(unsigned channel, unsigned block) {
  constexpr unsigned kRun = 16;
  return (channel / kRun * gridDim.x + block) * kRun + channel % kRun;
}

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
  return (quantised ? 28 : 32) << 10;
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
    summing_warps = min(most_of(given.width / 4, blocks_with_rows(given)), kWarps);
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
  int summing_warps;  ///< How many of a block's warps add up sums, at most.
  int log_size = 0;
  Range channels{};  ///< Of the residual stream.
  Range units;       ///< Hidden units.
};

/// The phases that are a GEMV.
enum Phase { kProject, kOutput, kUp, kPhases };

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
    float mean;  ///< Of the residual stream, at the last norm.
  };

  __device__ explicit Block(Memory& memory)
      : memory_(memory), plan_(*memory.plan), args_(plan_.args) {}

  __device__ __forceinline__ void run() {
    const unsigned first_round = *rounds() + 1;
    const bool has_rows = static_cast<int>(blockIdx.x) >= args_.first_block[0];

#pragma unroll 1
    for (int n = 0; n < args_.layer_count; ++n) {
      const Layer& layer = *memory_.layers[n % 2];
      Room<Layer>& next = memory_.layers[1 - n % 2];
      const Mail mail(first_round + n);
      // The three share their code, or it would not stay in the instruction cache.
#pragma unroll 1
      for (int phase = has_rows ? kProject : kOutput; phase < kPhases; ++phase) {
        if (phase == kOutput) mix_heads(layer, mail);
        if (phase == kOutput && plan_.channels.size == 0) continue;
        multiply(static_cast<Phase>(phase), layer, mail, n == 0, [&] {
          if (phase == kUp)
            prepare_units(layer, args_.layers[min(n + 1, args_.layer_count - 1)], next);
        });
      }
      commit_copies();
      wait_for_copies<0>();
      __syncthreads();
      sum_units(layer.down, mail);
      const bool last = n + 1 == args_.layer_count;
      const auto ahead = last ? ProjectionPrefetch() : prefetch_layer(*next, has_rows);
      add_sums(layer, mail, ahead, [&](int channel, float value) {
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

  /// A thread's part of the vectors of a norm and a token shift.
  struct Mixing {
    Quads weight, bias, amount, previous, gain;
  };

  /// Calls meanwhile() once the inputs have come.
  template <class Meanwhile>
  __device__ __forceinline__ void multiply(Phase phase, const Layer& layer, const Mail& mail,
                                           bool first_layer, const Meanwhile& meanwhile) {
    const int p = plan_.projection;
    const bool absent = phase == kProject && layer.outputs[p] == 0;
    const Weights& weights = phase == kProject  ? layer.projections[p]
                             : phase == kOutput ? layer.output
                                                : layer.up;
    const Range& rows = phase == kProject  ? plan_.projected
                        : phase == kOutput ? plan_.channels
                                           : plan_.units;
    Gemv gemv(place(), weights, absent ? Range{} : rows);

    const Shifted& shifted = phase == kProject ? layer.att : layer.ffn;
    Mixing mixing{};
    UpPrefetch ahead;
    if (phase == kOutput) {
      ahead = prefetch_beside_heads(layer);
    } else {
      mixing =
          load_mixing(shifted, phase == kUp ? layer.ffn_amount : layer.amounts[absent ? 0 : p]);
    }
    Quads x = {};
    if (phase == kProject && first_layer) {
      for_each_quad([&](int n, int channel) { x[n] = load<4>(args_.x + channel); });
    } else if (has_quads()) {
      const Mailboxes& boxes = plan_.boxes;
      const float* box = mailbox(phase == kProject  ? boxes.att
                                 : phase == kOutput ? boxes.gated
                                                    : boxes.ffn);
      const float* from[kQuads] = {};
      for_each_quad([&](int n, int channel) { from[n] = box + channel; });
      mail.receive(from, x, [&] { ahead.step(); });
    }
    if (phase != kOutput) shift_and_mix(shifted, mixing, x);
    set_inputs(x, weights);
    meanwhile();

    gemv.multiply(memory_.inputs, shared_ + plan_.layout.sums, [&](int row, float sum) {
      if (phase == kProject) {
        mail.send(mailbox(plan_.projected_box) + row, activate(args_.activations[p], sum));
      } else if (phase == kOutput) {
        mail.send(mailbox(plan_.boxes.ffn) + plan_.channels.first + row,
                  shared_[plan_.layout.x + row] + sum);
        keep_normed(layer.att, row);
      } else {
        shared_[plan_.layout.hidden + row] = activate(Activation::ReluSquared, sum);
      }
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

  /// The memory would idle while the heads run, so the other blocks fetch the up matrix.
  [[nodiscard]] __device__ UpPrefetch prefetch_beside_heads(const Layer& layer) const {
    const unsigned heads = args_.width / kHead;
    if (blockIdx.x < heads) return {};
    const unsigned warps = min((args_.width + 4 * kWarp - 1) / (4 * kWarp), kWarps);
    return {args_, layer.up, args_.hidden,
            (blockIdx.x - heads) * warps + fresh_thread_index() / kWarp,
            (gridDim.x - heads) * warps};
  }

  /// Starts on the next layer. The warps that add sums fetch more of it while they wait.
  [[nodiscard]] __device__ ProjectionPrefetch prefetch_layer(const Layer& next,
                                                             bool has_rows) const {
    if (kQuantised) {
      prefetch_time_mix(next, args_.width, next.heads + plan_.slot_offset,
                        args_.width / kHead * kInt16HeadBytes);
    }
    if (!has_rows) return {};
    const int p = plan_.projection;
    prefetch_rows(args_, next.projections[p], plan_.projected);
    const unsigned first = args_.first_block[p], warps = plan_.summing_warps;
    return {args_, next.projections[p], args_.outputs[p],
            (blockIdx.x - first) * warps + min(fresh_thread_index() / kWarp, warps - 1),
            (args_.first_block[p + 1] - first) * warps};
  }

  /// Starts to copy the next layer's description, and to fetch the down matrix's scales.
  __device__ void prepare_units(const Layer& layer, const Layer& next, Room<Layer>& room) const {
    if (const unsigned word = fresh_thread_index(); word < sizeof(Layer) / sizeof(uint4))
      copy_async(room.words + word, reinterpret_cast<const uint4*>(&next) + word, 16);
    if (is_gathered(layer.down) && first_output() < args_.width)
      PanelGather(layer.down, first_output()).prefetch_scales(plan_.units.first, plan_.units.size);
  }

  __device__ __forceinline__ void sum_units(const Matrix& down, const Mail& mail) {
    __shared__ int length;
    const float* hidden = shared_ + plan_.layout.hidden;
    const auto send = [&](int column, const Quad& sums) {
      mail.send(mailbox(plan_.boxes.sums) + sum_offset(column, blockIdx.x), sums);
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
    const unsigned thread = fresh_thread_index();
    if (thread < kWarp) {
      const int count = list_active(hidden, plan_.units.size, args_.width, list);
      if (thread == 0) length = count;
    }
    __syncthreads();
    const int column = thread * kPiece;
    if (column >= args_.width) return;
    const Floats<kPiece> sums = sum_rows<(kQuantised ? 16 : 20)>(
        at<__half>(down.rows, plan_.units.first, column), list, length);
    for (int i = 0; i < kPiece; i += 4)
      send(column + i, {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  }

  /// A warp takes four channels at a time, and calls finish(channel, value) for each.
  template <class Finish>
  __device__ void add_sums(const Layer& layer, const Mail& mail, ProjectionPrefetch ahead,
                           const Finish& finish) {
    constexpr int kInFlight = 5;
    const unsigned thread = fresh_thread_index(), lane = thread % kWarp;
#pragma unroll 1
    for (int row = thread / kWarp * 4; row < plan_.channels.size; row += kWarps * 4) {
      const unsigned channel = plan_.channels.first + row;
      const float* sums = mailbox(plan_.boxes.sums) + sum_offset(channel, lane);
      Quad total{};
#pragma unroll 1
      for (unsigned first = 0; first < gridDim.x; first += kInFlight * kWarp) {
        const float* from[kInFlight];
        Quad parts[kInFlight];
#pragma unroll
        for (int n = 0; n < kInFlight; ++n) {
          const unsigned block = first + n * kWarp;
          from[n] = block + lane < gridDim.x ? sums + sum_offset(0, block) : nullptr;
        }
        mail.receive(from, parts, [&] { ahead.step(); });
#pragma unroll
        for (int n = 0; n < 4 * kInFlight; ++n) total[n % 4] += parts[n / 4][n % 4];
      }
      float own = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float sum = warp_sum(total[i]);
        own = lane == i ? sum : own;
      }
      if (lane < 4) {
        finish(channel + lane, shared_[plan_.layout.x + row + lane] + own);
        keep_normed(layer.ffn, row + lane);
      }
    }
  }

  /// Calls visit(n, channel) for this thread's quads of a whole vector.
  template <class Visit>
  __device__ void for_each_quad(const Visit& visit) const {
    const unsigned thread = fresh_thread_index();
#pragma unroll
    for (int n = 0; n < kQuads; ++n) {
      if (const int channel = (n * kThreads + thread) * 4; channel < args_.width) visit(n, channel);
    }
  }

  /// Quads past the width are zeros.
  __device__ void set_inputs(const Quads& values, const Weights& weights) {
    const unsigned thread = fresh_thread_index();
#pragma unroll
    for (int n = 0; n < kQuads; ++n) {
      if (static_cast<int>(n * kThreads + thread / kWarp * kWarp) * 4 < args_.width)
        memory_.inputs.set((n * kThreads + thread) * 4, values[n], weights.format);
    }
  }

  /// Whether any thread of this warp has one.
  [[nodiscard]] __device__ bool has_quads() const {
    return static_cast<int>(fresh_thread_index() / kWarp * kWarp) * 4 < args_.width;
  }

  [[nodiscard]] __device__ Mixing load_mixing(const Shifted& shifted, const float* amount) const {
    Mixing mixing{};
    for_each_quad([&](int n, int channel) {
      mixing.weight[n] = load_global(shifted.norm.weight + channel);
      mixing.bias[n] = load_global(shifted.norm.bias + channel);
      mixing.amount[n] = load_global(amount + channel);
      mixing.previous[n] = load_global(state_of(shifted) + channel);
      mixing.gain[n] = {1, 1, 1, 1};
      if (kQuantised && shifted.gain != nullptr)
        mixing.gain[n] = load_global(shifted.gain + channel);
    });
    return mixing;
  }

  /// Turns this thread's quads of the residual stream into a GEMV's inputs.
  __device__ void shift_and_mix(const Shifted& shifted, const Mixing& mixing, Quads& x) {
    __shared__ Pair warp_sums[kWarps];
    const unsigned thread = fresh_thread_index();
    const bool busy = has_quads();

    // The last mean is near this one, so the one-pass variance does not cancel.
    float mean = memory_.mean;
    Pair sums{};
    for_each_quad([&](int n, int /*channel*/) {
      for (int i = 0; i < 4; ++i) {
        sums[0] += x[n][i] - mean;
        sums[1] += (x[n][i] - mean) * (x[n][i] - mean);
      }
    });
    for (int i = 0; busy && i < 2; ++i) sums[i] = warp_sum(sums[i]);
    if (thread % kWarp == 0) warp_sums[thread / kWarp] = sums;
    __syncthreads();
    if (!busy) return;
    sums = warp_sums[thread % kWarps];
    for (int i = 0; i < 2; ++i) sums[i] = warp_sum<kWarps>(sums[i]) * plan_.per_channel;
    const float scale = rsqrtf(fabsf(sums[1] - sums[0] * sums[0]) + shifted.norm.epsilon);
    mean += sums[0];
    if (thread == 0) memory_.mean = mean;

    for_each_quad([&](int n, int channel) {
      Quad normed;
      for (int i = 0; i < 4; ++i)
        normed[i] = (x[n][i] - mean) * scale * mixing.weight[n][i] + mixing.bias[n][i];
      if (const int row = channel - plan_.channels.first; row >= 0 && row < plan_.channels.size) {
        store(shared_ + plan_.layout.x + row, x[n]);
        store(shared_ + plan_.layout.normed + row, normed);
      }
      for (int i = 0; i < 4; ++i) {
        x[n][i] = mix(normed[i], mixing.previous[n][i], mixing.amount[n][i]);
        if (kQuantised) x[n][i] *= mixing.gain[n][i];
      }
    });
  }

  /// Replaces a channel of a token shift's state, once every block must have read the old one.
  __device__ void keep_normed(const Shifted& shifted, int row) const {
    state_of(shifted)[plan_.channels.first + row] = shared_[plan_.layout.normed + row];
  }

  __device__ static bool is_gathered(const Matrix& down) {
    return kQuantised && down.format.bits > 0;
  }
  /// The warp's first output of a quantised down matrix.
  __device__ static int first_output() {
    return static_cast<int>(fresh_thread_index() / kWarp) * PanelGather::kOutputs;
  }
  [[nodiscard]] __device__ WarpPlace place() const {
    const unsigned warp = fresh_thread_index() / kWarp;
    return {memory_.seats[warp], reinterpret_cast<std::byte*>(shared_) + warp * args_.slot_room};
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
  if (threadIdx.x == 0) {
    const Quad some = load<4>(args.x);
    memory.mean = (some[0] + some[1] + some[2] + some[3]) / 4;
    if (kQuantised) blank_piece = {};
  }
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
