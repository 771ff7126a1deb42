#pragma once

#include <vector>

#include "base/random.hpp"
#include "support/models.hpp"

namespace godwit::test {

using Values = std::vector<float>;

/// Builds a program around single operations: its input rows come as embeddings, and the buffer
/// that it ends with comes back as logits.
class Rig {
 public:
  /// Ids below this read as zeros.
  static constexpr int kTokens = 3;

  Rig(std::shared_ptr<Device> device, int width);

  /// In [-1, 1], and exact in fp16.
  Values noise(int count);

  [[nodiscard]] BufferId input() const { return program().embedding; }
  BufferId buffer(int width, Encoding encoding = Encoding::F32);
  WeightId weight(WeightUse use, int rows, const Values& values, Encoding encoding = Encoding::F32);
  /// Random codes, scales and factors, which give `values` of about [-1, 1].
  WeightId quantised(WeightUse use, int rows, int columns, Encoding encoding, Values& values,
                     bool sparse_inputs = false);
  WeightId vector(const Values& values) { return weight(WeightUse::Vector, 1, values); }
  StateId state(int width, int head_size = 0, Encoding encoding = Encoding::F32);
  void emit(Operation op) { model_.definition.program.operations.push_back(std::move(op)); }

  const LoadedModel& finish(BufferId result);
  /// Rows of the input's width, as one sequence that wants all its outputs.
  [[nodiscard]] SlotInput sequence(int slot, std::span<const float> rows) const;
  /// Finishes, and runs the rows from the empty state.
  Values run(BufferId result, const Values& rows, int chunk_size = 256);

 private:
  [[nodiscard]] const Program& program() const { return model_.definition.program; }

  WeightId store(const WeightSpec& spec, std::span<const std::byte> rows);

  LoadedModel model_;
  Random random_{7};
};

}  // namespace godwit::test
