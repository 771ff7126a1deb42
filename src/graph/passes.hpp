#pragma once

#include <map>
#include <vector>

#include "graph/program.hpp"

namespace godwit {

/// What a Pass runs, without marks.
struct PassProgram {
  std::vector<Operation> operations;
  BufferId result;  ///< What a Readout's pools read.
};

/// Resolves a program's marks, once for each pass. For one thread at a time.
class Passes {
 public:
  /// `program` must outlive it.
  explicit Passes(const Program& program) : program_(program) {}

  /// The result lives as long as this object.
  const PassProgram& operator[](Pass pass);

 private:
  const Program& program_;
  std::map<Pass, PassProgram> known_;
};

}  // namespace godwit
