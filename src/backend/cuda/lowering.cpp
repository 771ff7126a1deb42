#include "backend/cuda/lowering.hpp"

#include <algorithm>

namespace godwit::cuda {
namespace {

/// Makes some of Wkv7's inputs fp16, which halves their traffic, unless a hook uses one.
///
/// The logits of the gates lose next to nothing by it. The others add a quarter to the error of the
/// model's logits, which leaves no room under the limit, so they are narrow only if `all` are asked
/// for.
void narrow_inputs(Program& program, std::span<const Wkv7> uses, bool all) {
  std::vector<BufferId> inputs;
  const auto add = [&](std::initializer_list<BufferId> ids) {
    for (const BufferId id : ids) {
      if (id && std::ranges::count(inputs, id) == 0) inputs.push_back(id);
    }
  };
  for (const Wkv7& op : uses) {
    add({op.decay.in, op.rate.in, op.value_mix.in});
    if (all) add({op.receptance, op.key, op.value, op.gate, op.first_value});
  }
  for (const Operation& op : program.operations) {
    if (std::ranges::any_of(inputs, [&](BufferId id) { return touches(op, id); })) return;
  }
  for (const BufferId id : inputs) program.buffers[id.index].encoding = Encoding::F16;
}

void add_chunk_scratch(Program& program, int width) {
  program.buffer({kWkvScratch[0], width});
  program.buffer(
      {kWkvPrepared, width / kFusedHeadSize * kPreparedHalves, RowSet::Tokens, Encoding::F16});
}

void prepare_wkv7(Program& program, const Context& context) {
  std::vector<Wkv7> uses;
  for (const Operation& operation : program.operations) {
    if (const auto* op = std::get_if<Wkv7>(&operation)) uses.push_back(*op);
  }
  if (uses.empty()) return;
  const int width = program[uses.front().key].width;
  if (context.architecture() < 80 || program[uses.front().out].encoding != Encoding::F16) {
    for (const char* name : kWkvScratch) program.buffer({name, width});
    program.buffer({kWkvBonuses, width / kFusedHeadSize});
    return;
  }
  add_chunk_scratch(program, width);
  const StateSpec& state = program[uses.front().state];
  const bool half = state.encoding == Encoding::F16;
  if (half || state.quantisable) narrow_inputs(program, uses, half);
}

void prepare_scan6(Program& program, const Context& context) {
  const bool half = std::ranges::count(program.buffers, Encoding::F16, &BufferSpec::encoding) > 0;
  if (context.architecture() < 80 || !half) return;
  for (const Operation& operation : program.operations) {
    if (const auto* op = std::get_if<Scan6>(&operation); op != nullptr && is_fused(program, *op))
      return add_chunk_scratch(program, program[op->out].width);
  }
}

/// Only the fused kernels know the int16 state. Other head sizes and hooks need floats.
void restrict_int16_states(Program& program) {
  for (const Operation& operation : program.operations) {
    std::visit(
        [&]<class Op>(const Op& op) {
          if constexpr (std::is_same_v<Op, Scan6>) {
            if (!is_fused(program, op)) program.states[op.state.index].quantisable = false;
          } else if constexpr (requires { op.state; } && !std::is_same_v<Op, Wkv7>) {
            program.states[op.state.index].quantisable = false;
          }
        },
        operation);
  }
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
  prepare_scan6(lowered, context);
  prepare_wkv7(lowered, context);
  restrict_int16_states(lowered);
  return lowered;
}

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

bool is_fused(const Program& program, const Scan6& scan) {
  return program[scan.state].head_size == kFusedHeadSize &&
         program[scan.out].encoding == Encoding::F32;
}

bool can_overlap(const Program& program, const Context& context) {
  // Kernels read their state before pdl_wait(), and would miss what a hook writes there.
  const auto writes_state = [](const Operation& op) {
    return std::holds_alternative<WriteState>(op);
  };
  return context.architecture() >= 90 && std::ranges::none_of(program.operations, writes_state);
}

}  // namespace godwit::cuda
