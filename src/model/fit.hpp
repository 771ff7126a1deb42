#pragma once

#include "model/model.hpp"

namespace godwit {

/// The bytes of device memory that running a program takes, padding aside.
struct MemoryNeed {
  std::uint64_t weights = 0;
  std::uint64_t slots = 0;
  std::uint64_t buffers = 0;

  [[nodiscard]] std::uint64_t total() const { return weights + slots + buffers; }
};

MemoryNeed memory_need(const Program& program, const Capacity& capacity);

/// For a model that has no weights yet. Throws OutOfMemory, naming the settings that would fit.
void check_fit(const Checkpoint& checkpoint, const Model& model, const LoadOptions& options);

}  // namespace godwit
