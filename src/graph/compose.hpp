#pragma once

#include <functional>

#include "graph/program.hpp"

namespace godwit {

/// Receives the primitives of an expanded operation.
struct Composition {
  std::function<void(Operation)> emit;
  /// Called at each hook point. If it is set, no primitive spans a hook point.
  std::function<void(HookPoint)> reach;
};

/// No back end has a kernel for these: marks, and operations that are as fast when composed.
template <class Op>
constexpr bool kComposed = std::is_same_v<Op, FeedForward> || std::is_same_v<Op, Head> ||
                           std::is_same_v<Op, Tap> || std::is_same_v<Op, EntryPoint>;

inline bool has_kernel(const Operation& operation) {
  return std::visit([]<class Op>(const Op&) { return !kComposed<Op>; }, operation);
}

/// Emits the primitives that define an operation, adding the buffers that they need.
void expand(Program& program, const Operation& operation, const Composition& composition);

/// Expands each operation that `keep` declines.
Program compose(Program program, const std::function<bool(const Operation&)>& keep);

/// The buffers that an operation leaves a result in.
std::vector<BufferId> outputs_of(const Operation& operation);

}  // namespace godwit
