#include "backend/cuda/lowering.hpp"

#include <algorithm>

namespace godwit::cuda {
namespace {

/// Whether an operation uses a buffer other than to overwrite it by a matmul or feed Wkv7.
bool touches(const Operation& operation, BufferId id) {
  const auto in_matmul = [id](const MatMul& op) {
    return op.in == id || (op.accumulate && op.out == id);
  };
  return std::visit(
      [&]<class Op>(const Op& op) {
        if constexpr (std::is_same_v<Op, MatMul>) {
          return in_matmul(op);
        } else if constexpr (std::is_same_v<Op, MatMuls>) {
          return std::ranges::any_of(op.matmuls, in_matmul);
        } else if constexpr (std::is_same_v<Op, HostCall>) {
          return std::ranges::count(op.buffers, id) > 0;
        } else if constexpr (std::is_same_v<Op, Map>) {
          const Operand same = id;
          return op.a == same || op.b == same || op.c == same || op.out == id;
        } else {
          bool found = false;
          if constexpr (requires { op.in; }) found = op.in == id;
          if constexpr (requires { op.out; }) found = found || op.out == id;
          return found;
        }
      },
      operation);
}

/// Makes Wkv7's inputs fp16, which halves their traffic, unless a hook uses them.
void narrow_inputs(Program& program, std::span<const Wkv7> uses) {
  std::vector<BufferId> inputs;
  for (const Wkv7& op : uses) {
    for (const BufferId id : {op.receptance, op.key, op.value, op.decay.in, op.rate.in,
                              op.value_mix.in, op.gate, op.first_value}) {
      if (id && std::ranges::count(inputs, id) == 0) inputs.push_back(id);
    }
  }
  for (const Operation& op : program.operations) {
    if (std::ranges::any_of(inputs, [&](BufferId id) { return touches(op, id); })) return;
  }
  for (const BufferId id : inputs) program.buffers[id.index].encoding = Encoding::F16;
}

void prepare_wkv(Program& program, const Context& context) {
  std::vector<Wkv7> uses;
  for (const Operation& operation : program.operations) {
    if (const auto* op = std::get_if<Wkv7>(&operation)) uses.push_back(*op);
  }
  if (uses.empty()) return;
  const int width = program[uses.front().key].width;
  for (const char* name : kWkvScratch) program.buffer({name, width});
  program.buffer({kWkvBonuses, width / kFusedHeadSize});
  if (context.architecture() < 80 || program[uses.front().out].encoding != Encoding::F16) return;
  program.buffer(
      {kWkvPrepared, width / kFusedHeadSize * kPreparedHalves, RowSet::Tokens, Encoding::F16});
  // Narrow inputs add a quarter to the logits' error, so they come only with an fp16 state.
  if (program[uses.front().state].encoding == Encoding::F16) narrow_inputs(program, uses);
}

}  // namespace

Program lower(const Program& program, const Context& context) {
  Program lowered = compose(program, [&](const Operation& operation) {
    if (const auto* op = std::get_if<Wkv7>(&operation))
      return program[op->state].head_size == kFusedHeadSize;
    if (const auto* op = std::get_if<NormShiftMix>(&operation))
      return op->mixes.size() <= NormShiftMixArgs::kMostMixes &&
             program[op->in].width <= NormShiftMixArgs::kMostWidth;
    return has_kernel(operation);
  });
  prepare_wkv(lowered, context);
  return lowered;
}

bool can_overlap(const Program& program, const Context& context) {
  // Kernels read their state before pdl_wait(), and would miss what a hook writes there.
  const auto writes_state = [](const Operation& op) {
    return std::holds_alternative<WriteState>(op);
  };
  return context.architecture() >= 90 && std::ranges::none_of(program.operations, writes_state);
}

}  // namespace godwit::cuda
