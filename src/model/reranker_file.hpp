#pragma once

#include "model/checkpoint.hpp"

namespace godwit {

/// Adds the reranker in a file to its embedder, as embedder.hpp names it. Throws InvalidArgument if
/// the two do not belong together.
Checkpoint with_reranker(const Checkpoint& embedder, const TensorFile& file);

}  // namespace godwit
