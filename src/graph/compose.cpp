#include "graph/compose.hpp"

#include <utility>

namespace godwit {
namespace {

Map multiply(Operand a, Operand b, BufferId out, Activation activation = Activation::None) {
  return {.a = a, .b = b, .activation = activation, .out = out};
}

Map mix(Operand from, Operand to, Operand amount, BufferId out) {
  return {.function = Map::Function::Mix, .a = from, .b = to, .c = amount, .out = out};
}

Map sigmoid(const Wkv7::Gate& gate, BufferId out) {
  return {.a = gate.in, .c = gate.bias, .activation = Activation::Sigmoid, .out = out};
}

/// Appends an operation's composed form to a program.
class Composer {
 public:
  explicit Composer(Program& program) : program_(program) {}

  template <class Primitive>
  void operator()(const Primitive& op) {
    emit(op);
  }

  void operator()(const NormShiftMix& op) {
    const BufferId normed = like(op.in, "shift.normed");
    const BufferId previous = like(op.in, "shift.previous");
    emit(Normalize{op.in, op.norm, program_[op.in].width, normed});
    emit(Shift{normed, op.state, previous});
    for (const auto& [amount, out] : op.mixes) emit(mix(normed, previous, amount, out));
  }

  void operator()(const Products& op) {
    for (const Product& product : op.products) emit(product);
  }

  void operator()(const Wkv7& op) {
    const int head_size = program_[op.state].head_size;
    const BufferId decay = like(op.key, "wkv.decay");
    const BufferId rate = like(op.key, "wkv.rate");
    const BufferId removal = like(op.key, "wkv.removal");
    const BufferId key = like(op.key, "wkv.key");
    const BufferId scanned = like(op.key, "wkv.scanned");
    const BufferId term = like(op.key, "wkv.term");
    const BufferId sum = like(op.key, "wkv.sum");

    emit(sigmoid(op.decay, decay));
    emit(multiply(decay, kDecayScale, decay, Activation::Exp));
    emit(sigmoid(op.rate, rate));

    emit(multiply(op.key, op.removal_scale, removal));
    emit(multiply(removal, removal, term));
    emit(GroupSum{term, head_size, sum});
    emit(multiply(sum, 1.0F, sum, Activation::InverseLength));
    emit(multiply(removal, sum, removal));

    emit(mix(1.0F, rate, op.key_rate, key));
    emit(multiply(key, op.key, key));

    BufferId value = op.value;
    if (op.first_value) {
      value = like(op.key, "wkv.value");
      emit(sigmoid(op.value_mix, value));
      emit(mix(op.value, op.first_value, value, value));
    }

    emit(Scan7{op.receptance, decay, key, value, removal, rate, op.state, scanned});

    emit(multiply(op.receptance, key, term));
    emit(multiply(term, op.bonus, term));
    emit(GroupSum{term, head_size, sum});
    emit(Normalize{scanned, op.norm, head_size, term});
    emit(Map{.a = sum, .b = value, .c = term, .out = term});
    emit(multiply(term, op.gate, op.out));
  }

  void operator()(const FeedForward& op) {
    const BufferId hidden = program_.buffer({.name = "ffn.hidden",
                                             .width = program_[op.up].rows,
                                             .encoding = program_[op.in].encoding});
    emit(Product{op.in, op.up, hidden, Activation::ReluSquared});
    emit(Product{.in = hidden, .matrix = op.down, .out = op.residual, .accumulate = true});
  }

  void operator()(const Head& op) {
    const int width = program_[op.in].width;
    const BufferId selected = program_.buffer({"head.selected", width, RowSet::Outputs});
    emit(SelectOutputs{op.in, selected});
    emit(Normalize{selected, op.norm, width, op.normed});
    emit(Product{op.normed, op.matrix, op.logits});
  }

 private:
  void emit(Operation op) { program_.operations.push_back(std::move(op)); }

  BufferId like(BufferId other, const char* name) {
    return program_.buffer({name, program_[other].width, program_[other].rows});
  }

  Program& program_;
};

}  // namespace

Program compose(Program program, const std::function<bool(const Operation&)>& keep) {
  for (const Operation& op : std::exchange(program.operations, {})) {
    if (keep(op)) {
      program.operations.push_back(op);
    } else {
      std::visit(Composer(program), op);
    }
  }
  return program;
}

}  // namespace godwit
