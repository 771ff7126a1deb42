#pragma once

#include <functional>

#include "graph/program.hpp"

namespace godwit {

/// Replaces each coarse operation that `keep` declines by the primitives that define it, adding
/// the buffers that they need.
Program compose(Program program, const std::function<bool(const Operation&)>& keep);

}  // namespace godwit
