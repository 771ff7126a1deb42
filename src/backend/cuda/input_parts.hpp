#pragma once

#include <vector>

#include "graph/program.hpp"

namespace godwit::cuda {

/// Says which inputs of matmuls are kept in two fp16 parts (see Rows::parts). Rounding them to one
/// causes nearly all of the logits' error, but a second doubles a matmul's arithmetic, so it is
/// kept only in steps that arithmetic does not bound.
class InputParts {
 public:
  explicit InputParts(const Program& lowered);

  /// 1 or 2, for a step in which the buffer has so many rows.
  [[nodiscard]] int of(BufferId id, int rows) const { return rows <= most_rows_[id.index] ? 2 : 1; }
  /// The rows of memory that serve every step of up to so many rows.
  [[nodiscard]] int room(BufferId id, int rows) const;

 private:
  std::vector<int> most_rows_;  ///< For each buffer: the most that are kept in two parts.
};

}  // namespace godwit::cuda
