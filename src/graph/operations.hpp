#pragma once

#include <variant>
#include <vector>

#include "godwit/hooks.hpp"

// What a model is made of. A buffer has one row per token of the step (or per output row), and an
// operation treats every row alike unless it has a state: those walk each slot's run of rows in
// order. An operation's outputs are distinct from its inputs unless it says otherwise.

namespace godwit {

/// An index into one of a Program's tables. The default value names nothing.
template <class Tag>
struct Id {
  int index = -1;

  explicit operator bool() const { return index >= 0; }
  bool operator==(const Id&) const = default;
};

using BufferId = Id<struct BufferTag>;
using WeightId = Id<struct WeightTag>;
using StateId = Id<struct StateTag>;

enum class Activation {
  None,
  Sigmoid,
  Tanh,
  Silu,
  ReluSquared,
  Exp,
  Decay,          ///< exp(-exp(x))
  InverseLength,  ///< 1 / max(sqrt(x), kMinLength)
  Relu,
};

inline constexpr float kMinLength = 1e-12F;
/// RWKV-7's decay is exp(kDecayScale * sigmoid(x)); this is -e^(-1/2).
inline constexpr float kDecayScale = -0.60653066F;

/// (x - mean) / sqrt(variance + epsilon) * weight + bias
struct Norm {
  WeightId weight;
  WeightId bias;
  float epsilon = 0;
};

// Primitives: every back end runs these.

/// Each row becomes its token's row of the table. Rows that the step supplies are left alone.
struct Embed {
  WeightId table;
  BufferId out;
};

/// Copies the token rows that want logits into a buffer of output rows.
struct SelectOutputs {
  BufferId in;
  BufferId out;
};

/// Normalises each run of `group` channels on its own.
struct Normalize {
  BufferId in;
  Norm norm;
  int group = 0;
  BufferId out;
};

/// Every channel becomes the sum of its run of `group` channels.
struct GroupSum {
  BufferId in;
  int group = 0;
  BufferId out;
};

/// Each row becomes the previous token's row. The state carries it from step to step.
struct Shift {
  BufferId in;
  StateId state;
  BufferId out;
};

/// A buffer, a vector that is the same for all rows, or a constant.
using Operand = std::variant<float, BufferId, WeightId>;

/// out = activation(function(a, b, c)), element by element. `out` may be one of the operands.
struct Map {
  enum class Function {
    MultiplyAdd,  ///< a * b + c
    Mix,          ///< a + (b - a) * c
  };

  Function function = Function::MultiplyAdd;
  Operand a;
  Operand b = 1.0F;
  Operand c = 0.0F;
  Activation activation = Activation::None;
  BufferId out;

  static Map apply(Activation activation, Operand a, BufferId out) {
    return {.a = a, .activation = activation, .out = out};
  }
  static Map add(Operand a, Operand b, BufferId out, Activation activation = Activation::None) {
    return {.a = a, .c = b, .activation = activation, .out = out};
  }
  static Map multiply(Operand a, Operand b, BufferId out,
                      Activation activation = Activation::None) {
    return {.a = a, .b = b, .activation = activation, .out = out};
  }
  static Map mix(Operand from, Operand to, Operand amount, BufferId out) {
    return {.function = Function::Mix, .a = from, .b = to, .c = amount, .out = out};
  }
};

/// out = activation(matrix · in), or out += matrix · in.
struct MatMul {
  BufferId in;
  WeightId matrix;
  BufferId out;
  Activation activation = Activation::None;
  bool accumulate = false;
};

/// Multiplies each row by a square matrix of its own: out[j] = sum of in[i] * matrices[i, j].
struct RowMatMul {
  BufferId in;
  BufferId matrices;
  BufferId out;
};

/// RWKV-4's recurrence: an average of the values so far, weighted by exp(key) and by age, in which
/// the present token has a bonus. Its two sums are kept divided by exp(exponent).
struct Scan4 {
  BufferId key;
  BufferId value;
  WeightId log_decay;
  WeightId bonus;
  StateId numerator;
  StateId denominator;
  StateId exponent;
  BufferId out;
};

/// The recurrence of RWKV-5 and RWKV-6 on each head's matrix S[key, value]:
///   out = receptance^T (S + diag(bonus) key value^T);   S = diag(decay) S + key value^T
struct Scan6 {
  BufferId receptance;
  Operand decay;  ///< A buffer or a vector.
  BufferId key;
  BufferId value;
  WeightId bonus;
  StateId state;
  BufferId out;
};

/// RWKV-7's recurrence on each head's matrix S[key, value]:
///   S = diag(decay) S - (removal * rate) (removal^T S) + key value^T;   out = receptance^T S
struct Scan7 {
  BufferId receptance;
  BufferId decay;
  BufferId key;
  BufferId value;
  BufferId removal;
  BufferId rate;
  StateId state;
  BufferId out;
};

/// Copies a part of each slot's state, in its host layout, to a buffer with a row for each slot.
struct ReadState {
  StateId state;
  BufferId out;
};

struct WriteState {
  BufferId in;
  StateId state;
};

/// Waits for all earlier operations, then passes distinct buffers to a callback on the submitting
/// thread.
struct HostCall {
  std::vector<BufferId> buffers;
  HostCallback callback;
  bool reads = true;   ///< Otherwise the function overwrites them without looking.
  bool writes = true;  ///< Otherwise it leaves them alone.
};

// Marks: they say which operations a Pass has, and passes.hpp resolves them.

/// Copies `in` to Program::tapped, in the passes that tap this layer.
struct Tap {
  int layer = 0;
  BufferId in;
};

/// Ends one entry's operations, and starts those of the next, which leave `result`.
struct EntryPoint {
  BufferId result;
};

// Coarse operations: a back end may run each as a fused kernel. compose.cpp defines them in terms
// of the primitives.

/// u = norm(in), and for each mix: out = (u + (the previous token's u - u) * amount) * gain.
struct NormShiftMix {
  struct Mix {
    WeightId amount;
    BufferId out;
  };

  BufferId in;
  Norm norm;
  StateId state;
  std::vector<Mix> mixes;
  HookPoint after_norm = HookPoint::PostAttLayerNorm;
  HookPoint before_shift = HookPoint::PreAttTokenShift;
  WeightId gain;  ///< Unset for ones. The state holds u without it.
};

/// MatMuls that do not depend on one another.
struct MatMuls {
  std::vector<MatMul> matmuls;
};

/// RWKV-7's time mix between its input and output matmuls: the gates, Scan7, the group norm, the
/// bonus and the output gate. It may overwrite `key`, `value` and the inputs of its Gates.
struct Wkv7 {
  /// sigmoid(bias + in)
  struct Gate {
    BufferId in;
    WeightId bias;
  };

  BufferId receptance;
  BufferId key;
  BufferId value;
  Gate decay;
  Gate rate;
  /// How far `value` moves toward `first_value`. Unset in the first layer, which writes that
  /// instead.
  Gate value_mix;
  BufferId first_value;
  BufferId gate;
  WeightId removal_scale;
  WeightId key_rate;
  WeightId bonus;
  Norm norm;
  StateId state;
  BufferId out;
};

/// residual += down · relu²(up · in), times sigmoid(gate · gate_in) if there is a gate. With a
/// gain, the hidden units are multiplied by gain + gain_bias.
struct FeedForward {
  BufferId in;
  WeightId up;
  WeightId down;
  BufferId residual;
  BufferId gate_in;
  WeightId gate;
  BufferId gain;
  WeightId gain_bias;
};

/// logits = matrix · norm(in), for the output rows alone.
struct Head {
  BufferId in;
  Norm norm;
  WeightId matrix;
  BufferId normed;  ///< Of output rows, as `logits` is.
  BufferId logits;
};

using Operation = std::variant<Embed, SelectOutputs, Normalize, GroupSum, Shift, Map, MatMul,
                               RowMatMul, Scan4, Scan6, Scan7, ReadState, WriteState, HostCall, Tap,
                               EntryPoint, NormShiftMix, MatMuls, Wkv7, FeedForward, Head>;

/// The coarse operations come last in the list.
inline bool is_coarse(const Operation& operation) {
  static const std::size_t first = Operation(NormShiftMix{}).index();
  return operation.index() >= first;
}

}  // namespace godwit
