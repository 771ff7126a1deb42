#pragma once

#include "model/checkpoint.hpp"

namespace godwit {

/// Names a model's weights in 16 hexadecimal digits, by its norms and token-shift vectors at fp16.
/// Those are few, every training run moves them, and no container or quantisation changes them. A
/// LoRA that has nothing but factors leaves them, and so the fingerprint, as they were.
std::string fingerprint_of(const Checkpoint& checkpoint);

}  // namespace godwit
