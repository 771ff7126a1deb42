#include "backend/cuda/recorder.hpp"

#include <algorithm>
#include <array>

#include "backend/cuda/packed_products.hpp"
#include "graph/compose.hpp"

namespace godwit::cuda {
namespace {

/// The scratch buffers of Wkv7Args, which the composed form has too.
constexpr std::array kWkvScratch{"att.kk", "att.term"};

/// These lose nothing in their composed form.
template <class Op>
constexpr bool kComposed = std::is_same_v<Op, FeedForward> || std::is_same_v<Op, Head>;

class Recorder : Bindings {
 public:
  Recorder(const Bindings& bindings, Queue queue, const StepInfo& info, StepView step)
      : Bindings(bindings), queue_(queue), info_(info), step_(step) {}

  template <class Op>
    requires kComposed<Op> || std::is_same_v<Op, HostCall>
  void operator()(const Op& /*op*/) const {}

  void operator()(const Embed& op) const {
    embed(queue_, step_, count(op.out), matrix(op.table), slots.sampled(), rows(op.out));
  }

  void operator()(const SelectOutputs& op) const {
    select_outputs(queue_, step_, count(op.out), rows(op.in), rows(op.out));
  }

  void operator()(const Normalize& op) const {
    normalize(queue_, count(op.out), rows(op.in), vectors(op.norm), op.group, rows(op.out));
  }

  void operator()(const GroupSum& op) const {
    group_sum(queue_, count(op.out), rows(op.in), op.group, rows(op.out));
  }

  void operator()(const Shift& op) const {
    shift(queue_, step_, count(op.out), rows(op.in), slots.part(op.state), rows(op.out));
  }

  void operator()(const Map& op) const {
    map(queue_, count(op.out),
        {op.function, operand(op.a), operand(op.b), operand(op.c), op.activation, rows(op.out)});
  }

  void operator()(const Product& op) const { multiply({&op, 1}); }
  void operator()(const Products& op) const { multiply(op.products); }

  void operator()(const Scan4& op) const {
    scan4(queue_, step_, runs(),
          {rows(op.key), rows(op.value), rows(op.out), vector(op.log_decay), vector(op.bonus),
           slots.part(op.numerator), slots.part(op.denominator), slots.part(op.exponent)});
  }

  void operator()(const Scan6& op) const {
    scan6(queue_, step_, runs(),
          {rows(op.receptance), operand(op.decay).rows, rows(op.key), rows(op.value), rows(op.out),
           vector(op.bonus), slots.part(op.state), program[op.state].head_size});
  }

  void operator()(const ReadState& op) const {
    copy_state(queue_, step_, runs(), slots.part(op.state), program[op.state].head_size,
               rows(op.out), false);
  }

  void operator()(const WriteState& op) const {
    copy_state(queue_, step_, runs(), slots.part(op.state), program[op.state].head_size,
               rows(op.in), true);
  }

  void operator()(const Scan7& op) const {
    scan7(queue_, step_, runs(),
          {rows(op.receptance), rows(op.decay), rows(op.key), rows(op.value), rows(op.removal),
           rows(op.rate), rows(op.out), slots.part(op.state), program[op.state].head_size});
  }

  void operator()(const NormShiftMix& op) const {
    NormShiftMixArgs args{rows(op.in), vectors(op.norm), slots.part(op.state)};
    for (const auto& [amount, out] : op.mixes) {
      args.amounts[args.mixes] = vector(amount);
      args.outs[args.mixes++] = rows(out);
    }
    norm_shift_mix(queue_, step_, count(op.in), args);
  }

  void operator()(const Wkv7& op) const {
    const auto scratch = [&](int n) {
      const auto found = std::ranges::find(program.buffers, kWkvScratch[n], &BufferSpec::name);
      return buffers[found - program.buffers.begin()]->rows();
    };
    wkv7(queue_, step_, info_,
         {.receptance = rows(op.receptance),
          .key = rows(op.key),
          .value = rows(op.value),
          .decay = rows(op.decay.in),
          .rate = rows(op.rate.in),
          .value_mix = rows(op.value_mix.in),
          .first_value = rows(op.first_value),
          .gate = rows(op.gate),
          .out = rows(op.out),
          .decay_bias = vector(op.decay.bias),
          .rate_bias = vector(op.rate.bias),
          .value_bias = vector(op.value_mix.bias),
          .removal_scale = vector(op.removal_scale),
          .key_rate = vector(op.key_rate),
          .bonus = vector(op.bonus),
          .norm = vectors(op.norm),
          .state = slots.part(op.state),
          .removal = scratch(0),
          .scanned = scratch(1)});
  }

 private:
  /// Whether the library is quicker: when our kernel would pass over the weights more than once,
  /// unless the product is so small that sharing a launch counts for more.
  [[nodiscard]] bool wants_blas(const WeightSpec& spec, int row_count) const {
    constexpr std::int64_t kSmall = std::int64_t{32} << 20;
    if (context.blas() == nullptr) return false;
    if (spec.use == WeightUse::SparseMatrix) return row_count > kSparseRows;
    if (spec.encoding == Encoding::F32) return row_count > kDenseFloatRows;
    return row_count > kDenseHalfRows &&
           std::int64_t{row_count} * spec.rows * spec.columns > kSmall;
  }

  void multiply(std::span<const Product> products) const {
    const BufferId first = products.front().in;
    const int row_count = count(first);
    std::vector<ProductArgs> grouped;
    std::vector<ProductArgs> packed;
    for (const Product& op : products) {
      const ProductArgs args{rows(op.in), matrix(op.matrix), rows(op.out), op.activation,
                             op.accumulate};
      if (is_packed(program[op.matrix].encoding)) {
        packed.push_back(args);
        continue;
      }
      const bool sparse = program[op.matrix].use == WeightUse::SparseMatrix;
      // The library does not narrow fp32 sums of fp32 inputs, which only a hook asks for.
      if (wants_blas(program[op.matrix], row_count) && (args.in.half || !args.out.half)) {
        context.blas()->multiply(queue_.stream, blas_workspace, row_count, args, sparse);
        if (op.activation != Activation::None)
          (*this)(Map{.a = op.out, .activation = op.activation, .out = op.out});
      } else if (sparse) {
        sparse_product(queue_, row_count, live_rows(op.in), args);
      } else {
        grouped.push_back(args);
      }
    }
    dense_products(queue_, row_count, grouped);
    packed_products(queue_, row_count, live_rows(first), packed);
  }

  [[nodiscard]] int runs() const {
    return std::min(slot_count, info_.decode_rows + info_.prompt_rows / 2);
  }
  [[nodiscard]] const std::int32_t* live_rows(BufferId id) const {
    if (program[id].rows == RowSet::Slots) return &step_.counts->runs;
    return program[id].rows == RowSet::Tokens ? &step_.counts->rows : &step_.counts->outputs;
  }
  [[nodiscard]] int count(BufferId id) const {
    if (program[id].rows == RowSet::Slots) return runs();
    return program[id].rows == RowSet::Tokens ? info_.token_rows() : info_.output_rows;
  }
  [[nodiscard]] Rows rows(BufferId id) const { return id ? buffers[id.index]->rows() : Rows{}; }
  [[nodiscard]] Matrix matrix(WeightId id) const {
    return id ? static_cast<const DeviceWeight&>(*weights[id.index]).matrix() : Matrix{};
  }
  [[nodiscard]] const float* vector(WeightId id) const {
    return static_cast<const float*>(matrix(id).rows.data);
  }
  [[nodiscard]] NormVectors vectors(const Norm& norm) const {
    return {vector(norm.weight), vector(norm.bias), norm.epsilon};
  }

  [[nodiscard]] MapOperand operand(const Operand& source) const {
    if (const auto* buffer = std::get_if<BufferId>(&source)) return {rows(*buffer)};
    if (const auto* weight = std::get_if<WeightId>(&source))
      return {Rows{.data = matrix(*weight).rows.data}};
    return {.constant = std::get<float>(source)};
  }

  Queue queue_;
  StepInfo info_;
  StepView step_;
};

}  // namespace

Program lower(const Program& program) {
  Program lowered = compose(program, [&](const Operation& operation) {
    if (const auto* op = std::get_if<Wkv7>(&operation))
      return program[op->state].head_size == kFusedHeadSize;
    if (const auto* op = std::get_if<NormShiftMix>(&operation))
      return op->mixes.size() <= NormShiftMixArgs::kMostMixes;
    return std::visit([]<class Op>(const Op&) { return !kComposed<Op>; }, operation);
  });
  for (const Operation& operation : lowered.operations) {
    if (const auto* op = std::get_if<Wkv7>(&operation)) {
      for (const char* name : kWkvScratch) lowered.buffer({name, lowered[op->key].width});
    }
  }
  return lowered;
}

void record_forward(const Bindings& bindings, Queue queue, const StepInfo& info, StepView step,
                    std::span<const Operation> operations) {
  const Recorder recorder(bindings, queue, info, step);
  for (const Operation& operation : operations) std::visit(recorder, operation);
}

}  // namespace godwit::cuda
