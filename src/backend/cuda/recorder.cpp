#include "backend/cuda/recorder.hpp"

#include <algorithm>

#include "backend/cuda/lowering.hpp"
#include "backend/cuda/matmul.hpp"
#include "backend/cuda/quantised_matmul.hpp"

namespace godwit::cuda {
namespace {

class Recorder : Bindings {
 public:
  Recorder(const Bindings& bindings, Queue queue, const StepInfo& info, StepView step,
           PrefetchPlanner& prefetcher)
      : Bindings(bindings), queue_(queue), info_(info), step_(step), prefetcher_(prefetcher) {}

  /// Registers the matrices that an operation will read with the prefetch planner.
  void announce(const Operation& operation) const {
    if (const auto* op = std::get_if<MatMul>(&operation)) announce(*op);
    if (const auto* op = std::get_if<MatMuls>(&operation)) {
      for (const MatMul& matmul : op->matmuls) announce(matmul);
    }
  }

  /// Launches the first operation and any that fuse with it. Returns how many it launched.
  [[nodiscard]] std::size_t record(std::span<const Operation> operations) const {
    if (std::holds_alternative<Map>(operations.front())) return record_maps(operations);
    std::visit(*this, operations.front());
    return 1;
  }

  template <class Op>
    requires kComposed<Op> || std::is_same_v<Op, HostCall> || std::is_same_v<Op, Map>
  void operator()(const Op& /*op*/) const {}

  void operator()(const Embed& op) const {
    embed(queue_, step_, count(op.out), weight(op.table).table(), slots.sampled(), rows(op.out));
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

  void operator()(const MatMul& op) const { multiply({&op, 1}); }
  void operator()(const MatMuls& op) const { multiply(op.matmuls); }

  void operator()(const RowMatMul& op) const {
    row_matmul(queue_, count(op.out), rows(op.in), rows(op.matrices), rows(op.out));
  }

  void operator()(const Scan4& op) const {
    scan4(queue_, step_, runs(),
          {rows(op.key), rows(op.value), rows(op.out), vector(op.log_decay), vector(op.bonus),
           slots.part(op.numerator), slots.part(op.denominator), slots.part(op.exponent)});
  }

  void operator()(const Scan6& op) const {
    const Scan6Args args{rows(op.receptance),  operand(op.decay).rows,
                         rows(op.key),         rows(op.value),
                         rows(op.out),         vector(op.bonus),
                         slots.part(op.state), program[op.state].head_size};
    if (!is_fused(program, op)) return scan6(queue_, step_, runs(), args);
    scan6_decode(queue_, step_, info_.decode_rows, args);
    if (info_.prefill_rows == 0) return;
    if (const ChunkScratch scratch = chunk_scratch(); scratch.prepared.data != nullptr) {
      scan6_chunks(queue_, step_, prefill_size(), args, scratch);
    } else {
      scan6_serial(queue_, step_, prefill_size().runs, args);
    }
  }

  void operator()(const ReadState& op) const {
    copy_states(queue_, step_, runs(), slots.copy_of(op.state, false), rows(op.out));
  }

  void operator()(const WriteState& op) const {
    copy_states(queue_, step_, runs(), slots.copy_of(op.state, true), rows(op.in));
  }

  void operator()(const Scan7& op) const {
    scan7(queue_, step_, runs(),
          {rows(op.receptance), rows(op.decay), rows(op.key), rows(op.value), rows(op.removal),
           rows(op.rate), rows(op.out), slots.part(op.state), program[op.state].head_size});
  }

  void operator()(const NormShiftMix& op) const {
    NormShiftMixArgs args{rows(op.in), vectors(op.norm), slots.part(op.state), vector(op.gain)};
    for (const auto& [amount, out] : op.mixes) {
      args.amounts[args.mixes] = vector(amount);
      args.outs[args.mixes++] = rows(out);
    }
    norm_shift_mix(queue_, step_, info_, args);
  }

  void operator()(const Wkv7& op) const {
    const Wkv7Args args{.receptance = rows(op.receptance),
                        .key = rows(op.key),
                        .value = rows(op.value),
                        .decay = rows(op.decay.in),
                        .rate = rows(op.rate.in),
                        .value_mix = rows(op.value_mix.in),
                        .gate = rows(op.gate),
                        .first_value = rows(op.first_value),
                        .out = rows(op.out),
                        .vectors = gate_vectors(op),
                        .norm = vectors(op.norm),
                        .state = slots.part(op.state),
                        .scratch = {named(kWkvScratch[0]), named(kWkvScratch[1])},
                        .bonuses = named(kWkvBonuses)};
    wkv7_decode(queue_, step_, info_.decode_rows, args);
    if (info_.prefill_rows == 0) return;
    if (const ChunkScratch scratch = chunk_scratch(); scratch.prepared.data != nullptr) {
      wkv7_chunks(queue_, step_, prefill_size(), args, scratch);
    } else {
      wkv7_serial(queue_, step_, prefill_size(), args);
    }
  }

 private:
  void announce(const MatMul& op) const {
    const WeightSpec& spec = program[op.matrix];
    const bool gathered =
        spec.use == WeightUse::SparseMatrix && is_gathered(count(op.in), spec.rows, spec.columns);
    if (spec.encoding == Encoding::F16 && count(op.in) > 0 && !gathered)
      prefetcher_.append(matrix(op.matrix).rows, spec.rows);
  }

  [[nodiscard]] std::size_t record_maps(std::span<const Operation> operations) const {
    const BufferId first = std::get<Map>(operations.front()).out;
    std::vector<MapArgs> maps;
    for (const Operation& operation : operations) {
      const auto* op = std::get_if<Map>(&operation);
      if (op == nullptr || program[op->out].width != program[first].width ||
          program[op->out].rows != program[first].rows)
        break;
      maps.push_back({op->function, operand(op->a), operand(op->b), operand(op->c), op->activation,
                      rows(op->out)});
    }
    map(queue_, count(first), maps);
    return maps.size();
  }

  void multiply(std::span<const MatMul> matmuls) const {
    const BufferId first = matmuls.front().in;
    std::vector<MatMulArgs> by_output;
    std::vector<MatMulArgs> by_input;
    std::vector<MatMulArgs> quantised;
    std::vector<MatMulArgs> in_two_parts;
    for (const MatMul& op : matmuls) {
      const WeightSpec& spec = program[op.matrix];
      auto& dense = rows(op.in).parts == 2 ? in_two_parts : by_output;
      auto& plain = spec.use == WeightUse::SparseMatrix ? by_input : dense;
      (is_quantised(spec.encoding) ? quantised : plain)
          .push_back({rows(op.in), matrix(op.matrix), rows(op.out), op.activation, op.accumulate});
    }
    MatMulEnv env{context, queue_, workspace, count(first), live_rows(first), width(), prefetcher_};
    quantised_matmuls(env, dequant_scratch, quantised, by_output);
    unquantised_matmuls(env, by_output, false);
    unquantised_matmuls(env, by_input, true);
    env.rows *= 2;
    unquantised_matmuls(env, in_two_parts, false);
  }

  [[nodiscard]] Rows named(std::string_view name) const {
    const auto found = std::ranges::find(program.buffers, name, &BufferSpec::name);
    return found == program.buffers.end() ? Rows{}
                                          : buffers[found - program.buffers.begin()]->rows();
  }
  /// The model's width: the shorter side of the largest matrix.
  [[nodiscard]] int width() const {
    const WeightSpec& largest = *std::ranges::max_element(
        program.weights, {},
        [](const WeightSpec& spec) { return std::int64_t{spec.rows} * spec.columns; });
    return std::min(largest.rows, largest.columns);
  }
  [[nodiscard]] ChunkScratch chunk_scratch() const {
    return {named(kWkvPrepared), named(kWkvScratch[0]), workspace.memory};
  }
  [[nodiscard]] PrefillSize prefill_size() const {
    return {info_.token_rows(), info_.prefill_rows, std::min(info_.prefill_rows / 2, slot_count),
            context.sm_count()};
  }
  [[nodiscard]] int runs() const {
    return std::min(slot_count, info_.decode_rows + info_.prefill_rows / 2);
  }
  [[nodiscard]] const std::int32_t* live_rows(BufferId id) const {
    if (program[id].rows == RowSet::Slots) return &step_.counts->runs;
    return program[id].rows == RowSet::Tokens ? &step_.counts->rows : &step_.counts->outputs;
  }
  [[nodiscard]] int count(BufferId id) const {
    if (program[id].rows == RowSet::Slots) return runs();
    return program[id].rows == RowSet::Tokens ? info_.token_rows() : info_.output_rows;
  }
  [[nodiscard]] Rows rows(BufferId id) const {
    if (!id) return {};
    Rows rows = buffers[id.index]->rows();
    rows.parts = input_parts.of(id, count(id));
    return rows;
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
  PrefetchPlanner& prefetcher_;
};

}  // namespace

void record_forward(const Bindings& bindings, Queue queue, const StepInfo& info, StepView step,
                    std::span<const Operation> operations) {
  PrefetchPlanner prefetcher;
  for (const Operation& operation : operations)
    Recorder(bindings, queue, info, step, prefetcher).announce(operation);
  // Kernels read the step before pdl_wait(), so the first launch does not use PDL.
  for (Queue next{queue.stream}; !operations.empty(); next = queue)
    operations =
        operations.subspan(Recorder(bindings, next, info, step, prefetcher).record(operations));
}

}  // namespace godwit::cuda
