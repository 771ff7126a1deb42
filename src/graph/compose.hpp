#pragma once

#include <functional>

#include "graph/program.hpp"

namespace godwit {

/// Where a composed form goes.
struct Composition {
  std::function<void(Operation)> emit;
  /// Told of each hook point on the way. If it is set, no two stages share an operation.
  std::function<void(HookPoint)> reach;
};

/// Emits the primitives that define an operation, adding the buffers that they need.
void expand(Program& program, const Operation& operation, const Composition& composition);

/// Expands each operation that `keep` declines.
Program compose(Program program, const std::function<bool(const Operation&)>& keep);

/// The buffers that an operation leaves a result in.
std::vector<BufferId> outputs_of(const Operation& operation);

}  // namespace godwit
