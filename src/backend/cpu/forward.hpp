#pragma once

#include <vector>

#include "backend/cpu/matmul.hpp"
#include "backend/cpu/slots.hpp"
#include "graph/passes.hpp"
#include "graph/sampling.hpp"

namespace godwit::cpu {

/// Runs a program's operations. Every buffer is F32; a matmul may round a copy of its input.
class Forward {
 public:
  Forward(Context& context, const Program& program, Weights weights, Slots& slots,
          const Capacity& capacity);

  void run(const Step& step);
  [[nodiscard]] Rows logits() const { return rows(program_.logits); }
  /// The sums of the last step's result.
  [[nodiscard]] std::vector<double> pool(std::span<const Pool> pools) const;

 private:
  void apply(const Embed& op);
  void apply(const SelectOutputs& op);
  void apply(const Normalize& op);
  void apply(const GroupSum& op);
  void apply(const Shift& op);
  void apply(const Map& op);
  void apply(const MatMul& op) { multiply({&op, 1}); }
  void apply(const RowMatMul& op);
  void apply(const Scan4& op);
  void apply(const Scan6& op);
  void apply(const Scan7& op);
  void apply(const ReadState& op);
  void apply(const WriteState& op);
  void apply(const HostCall& op);
  void apply(const NormShiftMix& op);
  void apply(const MatMuls& op) { multiply(op.matmuls); }
  void apply(const Wkv7& op);
  void multiply(std::span<const MatMul> matmuls);

  /// Calls `body(first, end, thread)` for blocks of a buffer's rows, in parallel.
  template <class Body>
  void for_row_blocks(BufferId buffer, const Body& body);
  template <class Body>
  void for_rows(BufferId buffer, const Body& body);
  /// Calls `body(first row, first channel, the head's state, thread)` for each run and head.
  template <class Body>
  void for_heads(StateId state, const Body& body);

  [[nodiscard]] Rows rows(BufferId id) const { return id ? buffers_[id.index].rows() : Rows{}; }
  [[nodiscard]] int row_count(BufferId id) const { return step_->count(program_[id].rows); }
  [[nodiscard]] int width(BufferId id) const { return program_[id].width; }
  [[nodiscard]] const CpuWeight& weight(WeightId id) const;
  [[nodiscard]] const float* vector(WeightId id, int from = 0) const;
  [[nodiscard]] NormVectors vectors(const Norm& norm, int from = 0) const;

  Context& context_;
  const Kernels& kernels_;
  Program program_;
  Passes passes_{program_};
  Weights weights_;
  Slots& slots_;
  std::vector<Buffer> buffers_;
  std::vector<Buffer> scratch_;  ///< One for each thread.
  Buffer constants_;             ///< A row for each operand of a Map.
  MatMulRunner matmul_runner_;
  std::vector<BoundMatMul> matmuls_;
  const Step* step_ = nullptr;
  BufferId result_;
};

}  // namespace godwit::cpu
