#pragma once

#include <functional>
#include <vector>

#include "model/definition.hpp"

namespace godwit {

/// The point that a definition has reached.
struct HookPlace {
  Definition& definition;
  int layer;
  const std::vector<BufferId>& live;
  std::function<void(const Operation&)> emit;
  /// Called with each buffer that the hook asks for, before any operation uses it.
  std::function<void(BufferId)> lend;
};

/// Lets a hook add its operations, checking each.
void build_hook(const Hook& hook, const HookPlace& place);

}  // namespace godwit
