#include "backend/cuda/input_parts.hpp"

#include <algorithm>
#include <climits>

#include "backend/cuda/lowering.hpp"

namespace godwit::cuda {
namespace {

/// Both parts of four rows fit the smallest tile of the tensor cores. A narrow model's matmuls are
/// a small share of any step.
int most_rows_at(int width) { return width <= 512 ? INT_MAX : 4; }

/// Whether an operation's kernels work with a buffer that is in two parts.
bool allows_parts(const Program& program, const Operation& operation, BufferId id) {
  const auto in_matmul = [&](const MatMul& op) {
    const bool dense = program[op.matrix].use == WeightUse::Matrix;
    return op.out != id && (op.in != id || dense);
  };
  if (const auto* op = std::get_if<MatMul>(&operation)) return in_matmul(*op);
  if (const auto* op = std::get_if<MatMuls>(&operation))
    return std::ranges::all_of(op->matmuls, in_matmul);
  if (const auto* op = std::get_if<Map>(&operation)) {
    const Operand same = id;
    return op->a != same && op->b != same && op->c != same;
  }
  return !touches(operation, id);
}

}  // namespace

InputParts::InputParts(const Program& lowered) : most_rows_(lowered.buffers.size()) {
  // Quantising the weights loses far more.
  if (std::ranges::any_of(lowered.weights, is_quantised, &WeightSpec::encoding)) return;
  for (BufferId id{0}; id.index < std::ssize(most_rows_); ++id.index) {
    const BufferSpec& spec = lowered[id];
    const auto allows = [&](const Operation& op) { return allows_parts(lowered, op, id); };
    const auto writes = [&](const Operation& op) {
      return (std::holds_alternative<NormShiftMix>(op) || std::holds_alternative<Map>(op)) &&
             std::ranges::count(outputs_of(op), id) > 0;
    };
    if (spec.encoding == Encoding::F16 && spec.rows == RowSet::Tokens &&
        std::ranges::any_of(lowered.operations, writes) &&
        std::ranges::all_of(lowered.operations, allows))
      most_rows_[id.index] = most_rows_at(spec.width);
  }
}

int InputParts::room(BufferId id, int rows) const {
  return std::max(rows, 2 * std::min(rows, most_rows_[id.index]));
}

}  // namespace godwit::cuda
