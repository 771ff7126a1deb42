#include "graph/compose.hpp"

#include <utility>

namespace godwit {
namespace {

using enum HookPoint;

class Composer {
 public:
  Composer(Program& program, const Composition& composition)
      : program_(program), to_(composition) {}

  template <class Primitive>
  void operator()(const Primitive& op) {
    emit(op);
  }

  void operator()(const NormShiftMix& op) {
    const BufferId normed = like(op.in, "normed");
    const BufferId previous = like(op.in, "previous");
    emit(Normalize{op.in, op.norm, program_[op.in].width, normed});
    reach({op.after_norm, op.before_shift});
    emit(Shift{normed, op.state, previous});
    if (op.gain) {
      for (const BufferId rows : {normed, previous}) emit(Map::multiply(rows, op.gain, rows));
    }
    for (const auto& [amount, out] : op.mixes) emit(Map::mix(normed, previous, amount, out));
  }

  void operator()(const MatMuls& op) {
    for (const MatMul& matmul : op.matmuls) emit(matmul);
  }

  void operator()(const Wkv7& op) {
    const int head_size = program_[op.state].head_size;
    const BufferId decay = op.decay.in;
    const BufferId rate = op.rate.in;
    const BufferId removal = like(op.key, "att.kk");
    const BufferId y = like(op.key, "att.y");
    const BufferId term = like(op.key, "att.term");
    const BufferId sum = like(op.key, "att.sum");

    emit(Map::add(decay, op.decay.bias, decay));
    emit(Map::add(rate, op.rate.bias, rate, Activation::Sigmoid));
    reach({PostAttAdapt, PreAttControl});

    emit(Map::apply(Activation::Sigmoid, decay, decay));
    emit(Map::multiply(decay, kDecayScale, decay, Activation::Exp));
    emit(Map::multiply(op.key, op.removal_scale, removal));
    emit(Map::multiply(removal, removal, term));
    emit(GroupSum{term, head_size, sum});
    emit(Map::apply(Activation::InverseLength, sum, sum));
    emit(Map::multiply(removal, sum, removal));
    emit(Map::mix(1.0F, rate, op.key_rate, term));
    emit(Map::multiply(op.key, term, op.key));
    reach({PostAttControl, PreAttValueResidual});

    if (const BufferId amount = op.value_mix.in) {
      emit(Map::add(amount, op.value_mix.bias, amount, Activation::Sigmoid));
      emit(Map::mix(op.value, op.first_value, amount, op.value));
    } else {
      emit(Map::apply(Activation::None, op.value, op.first_value));
    }
    reach({PostAttValueResidual, PreAttTimeMix});

    emit(Scan7{op.receptance, decay, op.key, op.value, removal, rate, op.state, term});
    emit(Normalize{term, op.norm, head_size, y});
    emit(Map::multiply(op.receptance, op.key, term));
    emit(Map::multiply(term, op.bonus, term));
    emit(GroupSum{term, head_size, sum});
    emit(Map{.a = sum, .b = op.value, .c = y, .out = y});
    reach({PostAttTimeMix, PreAttGate});

    emit(Map::multiply(y, op.gate, op.out));
  }

  void operator()(const FeedForward& op) {
    const BufferId hidden = program_.buffer(
        {.name = "ffn.k", .width = program_[op.up].rows, .encoding = program_[op.in].encoding});
    const BufferId gate = op.gate ? like(op.residual, "ffn.r") : BufferId{};
    const MatMul up{op.in, op.up, hidden, Activation::ReluSquared};
    const MatMul gating{op.gate_in, op.gate, gate, Activation::Sigmoid};
    gate && !to_.reach ? emit(MatMuls{{up, gating}}) : emit(up);
    if (op.gain) {
      emit(Map::add(op.gain, op.gain_bias, op.gain));
      emit(Map::multiply(hidden, op.gain, hidden));
    }
    if (!op.gate && !to_.reach) {
      emit(MatMul{.in = hidden, .matrix = op.down, .out = op.residual, .accumulate = true});
      return;
    }
    reach({PostFfnActivate});
    const BufferId out = like(op.residual, "ffn.v");
    if (gate && to_.reach) emit(gating);
    emit(MatMul{hidden, op.down, out});
    reach({PostFfnLinear, PreFfnChannelMix});
    if (gate && !to_.reach) {
      emit(Map{.a = out, .b = gate, .c = op.residual, .out = op.residual});
      return;
    }
    if (gate) emit(Map::multiply(out, gate, out));
    reach({PostFfnChannelMix});
    emit(Map::add(op.residual, out, op.residual));
  }

  void operator()(const Head& op) {
    const int width = program_[op.in].width;
    const BufferId selected = program_.buffer({"head.x", width, RowSet::Outputs});
    emit(SelectOutputs{op.in, selected});
    reach({PreHead});
    emit(Normalize{selected, op.norm, width, op.normed});
    reach({PostHeadLayerNorm});
    emit(MatMul{op.normed, op.matrix, op.logits});
  }

 private:
  void emit(Operation op) const { to_.emit(std::move(op)); }

  void reach(std::initializer_list<HookPoint> points) const {
    if (!to_.reach) return;
    for (const HookPoint point : points) to_.reach(point);
  }

  BufferId like(BufferId other, const char* name) {
    return program_.buffer({name, program_[other].width, program_[other].rows});
  }

  Program& program_;
  const Composition& to_;
};

}  // namespace

void expand(Program& program, const Operation& operation, const Composition& composition) {
  std::visit(Composer(program, composition), operation);
}

Program compose(Program program, const std::function<bool(const Operation&)>& keep) {
  const Composition append{[&](Operation op) { program.operations.push_back(std::move(op)); }};
  for (const Operation& op : std::exchange(program.operations, {})) {
    keep(op) ? append.emit(op) : expand(program, op, append);
  }
  return program;
}

std::vector<BufferId> outputs_of(const Operation& operation) {
  std::vector<BufferId> outputs;
  std::visit(
      [&]<class Op>(const Op& op) {
        if constexpr (std::is_same_v<Op, Wkv7>) {
          if (!op.value_mix.in) outputs.push_back(op.first_value);
        }
        if constexpr (requires { op.out; }) outputs.push_back(op.out);
        if constexpr (std::is_same_v<Op, NormShiftMix>) {
          for (const auto& mix : op.mixes) outputs.push_back(mix.out);
        } else if constexpr (std::is_same_v<Op, MatMuls>) {
          for (const MatMul& matmul : op.matmuls) outputs.push_back(matmul.out);
        } else if constexpr (std::is_same_v<Op, FeedForward>) {
          outputs = {op.residual};
        } else if constexpr (std::is_same_v<Op, Head>) {
          outputs = {op.logits};
        }
      },
      operation);
  return outputs;
}

}  // namespace godwit
