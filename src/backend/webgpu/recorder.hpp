#pragma once

#include "backend/webgpu/slots.hpp"
#include "backend/webgpu/weight.hpp"

namespace godwit::webgpu {

/// The most rows of each RowSet in a class of steps.
struct StepShape {
  int tokens = 0;
  int outputs = 0;
  int runs = 0;

  [[nodiscard]] int rows(RowSet set) const {
    return set == RowSet::Tokens ? tokens : (set == RowSet::Outputs ? outputs : runs);
  }

  auto operator<=>(const StepShape&) const = default;
};

/// Kernels may read a buffer's rows up to a multiple of this.
inline constexpr int kRowsAtOnce = 4;

/// Resolves a program's ids to device memory, for one class of steps.
struct Bindings {
  Context& context;
  const Program& program;
  const Weights& weights;
  std::span<const Rows> buffers;
  const Slots& slots;
  const Range& step;
  Range& scratch;  ///< Scratch for one operation. It grows on demand.
  StepShape shape;

  const Rows& operator[](BufferId id) const { return buffers[id.index]; }
  const DeviceWeight& operator[](WeightId id) const {
    return static_cast<const DeviceWeight&>(*weights[id.index]);
  }
  [[nodiscard]] int rows(BufferId id) const { return shape.rows(program[id].rows); }

  /// Starts a call that sees the step, with the RowSet of a buffer as `p.row_set`.
  [[nodiscard]] KernelCall call(std::string_view kernel, int threads, BufferId like) const;
};

/// Composes the operations that have no kernel here.
Program lower(const Program& program);

/// Appends the calls of a lowered operation that is no HostCall.
void record(const Bindings& bindings, const Operation& operation, std::vector<KernelCall>& calls);

}  // namespace godwit::webgpu
