#pragma once

#include "model/model.hpp"

namespace godwit {

/// The bytes of device memory that running a program takes.
struct MemoryNeed {
  std::uint64_t weights = 0;
  std::uint64_t slots = 0;
  std::uint64_t buffers = 0;  ///< With a reserve for staging, prepared jobs and libraries.

  [[nodiscard]] std::uint64_t total() const { return weights + slots + buffers; }
};

MemoryNeed memory_need(const Program& program, const Capacity& capacity, const Device& device);

/// The same for the part of a model that is on its `device`.
MemoryNeed memory_need(const LoadedModel& model, const Capacity& capacity);

/// For a model that has no weights yet. Throws OutOfMemory, naming the settings that would fit.
void check_fit(const Checkpoint& checkpoint, const LoadedModel& model, const LoadOptions& options);

}  // namespace godwit
