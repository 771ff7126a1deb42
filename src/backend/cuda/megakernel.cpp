#include "backend/cuda/megakernel.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

namespace godwit::cuda {
namespace {

using mega::kDecay;
using mega::kProjections;

/// The operations of one layer of RWKV-7.
struct LayerOperations {
  static constexpr std::size_t kCount = 8;

  explicit LayerOperations(std::span<const Operation, kCount> all)
      : att(std::get_if<NormShiftMix>(all.data())),
        projections(std::get_if<MatMuls>(&all[1])),
        expansions(std::get_if<MatMuls>(&all[2])),
        wkv(std::get_if<Wkv7>(&all[3])),
        output(std::get_if<MatMuls>(&all[4])),
        ffn(std::get_if<NormShiftMix>(&all[5])),
        up(std::get_if<MatMul>(&all[6])),
        down(std::get_if<MatMul>(&all[7])) {}

  /// A hook adds operations, or matmuls to these.
  [[nodiscard]] bool match() const {
    const bool all = att != nullptr && projections != nullptr && expansions != nullptr &&
                     wkv != nullptr && output != nullptr && ffn != nullptr && up != nullptr &&
                     down != nullptr;
    return all && std::ssize(projections->matmuls) == count() &&
           std::ssize(expansions->matmuls) == count() - kDecay && output->matmuls.size() == 1;
  }

  /// The number of projections.
  [[nodiscard]] int count() const { return wkv->value_mix.in ? kProjections : kProjections - 1; }

  const NormShiftMix* att;
  const MatMuls* projections;
  const MatMuls* expansions;
  const Wkv7* wkv;
  const MatMuls* output;
  const NormShiftMix* ffn;
  const MatMul* up;
  const MatMul* down;
};

mega::Weights tiled(const Matrix& matrix) {
  return {
      .data = static_cast<const std::byte*>(matrix.rows.data),
      .format = matrix.format,
      .inputs = matrix.rows.stride,
      .tiles = ceil_div(matrix.rows.stride, matrix.format.bits == 0 ? kStepInputs : kTileInputs),
      .bytes = mega::stream_bytes(matrix.format)};
}

/// Fills in a layer and the sizes, or returns nothing if the kernel cannot run it. The matmuls are
/// in the order of mega::Projection.
std::optional<mega::Layer> describe(const Bindings& bindings, const LayerOperations& operations,
                                    mega::Args& args) {
  const Program& program = bindings.program;
  const Wkv7& wkv = *operations.wkv;
  const StatePart heads = bindings.slots.part(wkv.state);
  bool suits = heads.format == StateFormat::Int16;
  const auto matrix_of = [&](const MatMul& matmul) {
    suits = suits && program[matmul.matrix].encoding != Encoding::F32;
    args.quantised = args.quantised || is_quantised(program[matmul.matrix].encoding);
    return bindings.matrix(matmul.matrix);
  };
  const auto weights_of = [&](const MatMul& matmul) { return tiled(matrix_of(matmul)); };
  const auto shifted = [&](const NormShiftMix& op) {
    args.quantised = args.quantised || op.gain;
    return mega::Shifted{bindings.vectors(op.norm), bindings.slots.part(op.state).first,
                         bindings.vector(op.gain)};
  };

  const GateVectors gates = bindings.gate_vectors(wkv);
  const NormVectors norm = bindings.vectors(wkv.norm);
  mega::Layer layer{
      .att = shifted(*operations.att),
      .ffn = shifted(*operations.ffn),
      .group_epsilon = norm.epsilon,
      .parameters = {gates.decay_bias, gates.rate_bias, gates.value_bias, gates.removal_scale,
                     gates.key_rate, gates.bonus, norm.weight, norm.bias},
      .heads = heads.first,
      .ffn_amount = bindings.vector(operations.ffn->mixes.front().amount),
      .output = weights_of(operations.output->matmuls.front()),
      .up = weights_of(*operations.up),
      .down = matrix_of(*operations.down)};
  const BufferId results[kProjections] = {wkv.receptance, wkv.key,  wkv.value,       wkv.decay.in,
                                          wkv.rate.in,    wkv.gate, wkv.value_mix.in};
  for (int p = 0; p < operations.count(); ++p) {
    const MatMul& projection = operations.projections->matmuls[p];
    const MatMul& last = p < kDecay ? projection : operations.expansions->matmuls[p - kDecay];
    const auto& mixes = operations.att->mixes;
    const auto mix = std::ranges::find(mixes, projection.in, &NormShiftMix::Mix::out);
    if (mix == mixes.end() || last.out != results[p]) return std::nullopt;
    layer.amounts[p] = bindings.vector(mix->amount);
    layer.projections[p] = weights_of(projection);
    layer.outputs[p] = program[projection.out].width;
    args.outputs[p] = round_up(layer.outputs[p], kPadding);
    args.activations[p] = projection.activation;
    if (p < kDecay) continue;
    layer.expansions[p - kDecay] = weights_of(last);
    suits = suits && args.outputs[p] <= mega::most_rank(p);
  }
  args.x = static_cast<float*>(bindings.buffers[operations.att->in.index]->rows().data);
  args.width = program[operations.att->in].width;
  args.hidden = round_up(program[operations.up->out].width, kPadding);
  args.slot_bytes = heads.slot_bytes;
  return suits ? std::optional(layer) : std::nullopt;
}

/// Gives each projection one block, and each further block to the one whose blocks read most bytes.
void divide_blocks(mega::Args& args, const mega::Layer& typical) {
  std::array<int, kProjections> counts{};
  counts.fill(1);
  // Three quarters of the SMs still saturate the memory.
  const int heads = args.width / kFusedHeadSize;
  args.first_block[0] = heads * 4 <= args.blocks && args.blocks - heads >= kProjections ? heads : 0;
  const auto load = [&](int p) {
    const mega::Weights& weights = typical.projections[p];
    const std::int64_t bytes = std::int64_t{weights.tiles} * weights.bytes;
    const int grain = args.quantised ? kTileOutputs : 1;
    const int most = mega::most_of(args.outputs[p], counts[p], grain);
    return std::pair(most > grain ? most * bytes : 0, args.outputs[p] * bytes / counts[p]);
  };
  for (int given = args.first_block[0] + kProjections; given < args.blocks; ++given)
    ++counts[std::ranges::max(std::views::iota(0, int{kProjections}), {}, load)];
  for (int p = 0; p < kProjections; ++p) args.first_block[p + 1] = args.first_block[p] + counts[p];
}

/// Chooses how many of a block's warps split K, so that the busiest has the fewest tiles.
void seat_warps(mega::Weights& weights, int outputs, int blocks, mega::Args& args) {
  constexpr int kMostSums = 32;  // In tiles.
  const int most = mega::most_of(outputs / kTileOutputs, blocks);
  const auto turns = [&](int shift) {
    return ceil_div(most, mega::kWarps >> shift) * ceil_div(weights.tiles, 1 << shift);
  };
  for (int shift = 1; 1 << shift <= mega::kWarps; ++shift) {
    if (turns(shift) < turns(weights.across_shift) ||
        (turns(shift) == turns(weights.across_shift) && most << shift <= kMostSums))
      weights.across_shift = shift;
  }
  args.sum_floats = std::max(args.sum_floats, (most << weights.across_shift) * kTileOutputs);
}

/// Gives the warps' tiles the shared memory that is left. Returns whether that is enough.
bool plan_tiles(mega::Args& args, std::span<mega::Layer> layers, const Context& context) {
  for (mega::Layer& layer : layers) {
    for (int p = 0; p < kProjections; ++p) {
      seat_warps(layer.projections[p], args.outputs[p],
                 args.first_block[p + 1] - args.first_block[p], args);
    }
    seat_warps(layer.output, args.width, args.blocks - args.first_block[0], args);
    seat_warps(layer.up, args.hidden, args.blocks, args);
  }
  const int room = (context.shared_bytes() - mega::shared_bytes(args)) / mega::kWarps;
  args.slot_room = std::min(room / 128 * 128, mega::kMostDepth * kMostTileBytes);
  const auto deepen = [&](mega::Weights& weights, int most) {
    const int fit = std::min(most, args.slot_room / std::max(weights.bytes, 1));
    weights.depth = static_cast<int>(std::bit_floor<unsigned>(fit));
  };
  // More than two tiles in flight pay only where a warp has many.
  const int deep = args.width > 2048 ? mega::kMostDepth : 2;
  for (mega::Layer& layer : layers) {
    for (auto& weights : layer.projections) deepen(weights, deep);
    for (auto& weights : layer.expansions) deepen(weights, 2);
    deepen(layer.output, 2);
    deepen(layer.up, deep);
  }
  return args.slot_room >= kMostTileBytes;
}

}  // namespace

std::optional<Megakernel> Megakernel::plan(const Bindings& bindings,
                                           std::span<const Operation> all) {
  const Context& context = bindings.context;
  // The kernel writes no buffer but the residual stream, so only the head may follow it.
  constexpr std::size_t kHeadOperations = 3;
  if (all.size() < kHeadOperations ||
      !std::holds_alternative<SelectOutputs>(all.last(kHeadOperations)[0]))
    return std::nullopt;
  const auto first = std::ranges::find_if(
      all, [](const Operation& op) { return std::holds_alternative<NormShiftMix>(op); });

  Megakernel kernel;
  kernel.operations_ = {std::min(first, all.end() - kHeadOperations), all.end() - kHeadOperations};
  mega::Args& args = kernel.args_;
  std::vector<mega::Layer> layers;
  constexpr std::size_t kCount = LayerOperations::kCount;
  for (auto rest = kernel.operations_; !rest.empty(); rest = rest.subspan(kCount)) {
    if (rest.size() < kCount) return std::nullopt;
    const LayerOperations operations(rest.first<kCount>());
    // The first values come from the model's first layer, which may be on the CPU.
    if (!operations.match() || layers.empty() == (operations.count() == kProjections))
      return std::nullopt;
    const std::optional<mega::Layer> layer = describe(bindings, operations, args);
    if (!layer) return std::nullopt;
    layers.push_back(*layer);
  }

  args.layer_count = static_cast<int>(layers.size());
  args.blocks = context.sm_count();
  if (layers.empty() || args.width > mega::kMostWidth) return std::nullopt;
  if (context.architecture() < 80 || !context.can_cooperate() || args.blocks < mega::kFewestBlocks)
    return std::nullopt;
  divide_blocks(args, layers.back());
  if (args.quantised && !plan_tiles(args, layers, context)) return std::nullopt;
  if (mega::shared_bytes(args) > context.shared_bytes()) return std::nullopt;

  const std::span<const std::byte> table = std::as_bytes(std::span(layers));
  kernel.layers_ = context.allocate_zeroed(table.size());
  check(cudaMemcpyAsync(kernel.layers_.get(), table.data(), table.size(), cudaMemcpyHostToDevice,
                        context.setup_stream()),
        "describe the layers");
  // This waits for the copy as well.
  kernel.mailboxes_ = context.allocate_zeroed(mega::mailbox_floats(args) * sizeof(float));
  args.layers = reinterpret_cast<const mega::Layer*>(kernel.layers_.get());
  args.mailboxes = reinterpret_cast<float*>(kernel.mailboxes_.get());
  args.prefetch_bytes = std::min(64 << 10, context.l2_bytes() / 4 / args.blocks);
  return kernel;
}

}  // namespace godwit::cuda
