#pragma once

#include "model/builder.hpp"

namespace godwit {

/// Reads an RWKV-7 model's sizes from the shapes of its tensors.
ModelInfo measure_v7(const Checkpoint& checkpoint);

void emit_v7(const ModelInfo& info, ModelBuilder& model);

}  // namespace godwit
