#pragma once

#include "graph/device.hpp"
#include "model/definition.hpp"

// A model on two devices: the tables and the first layers on the host, the rest on a GPU.

namespace godwit {

/// Both parts keep the numbering of the whole program. In each, the other part's weights and state
/// have size 0.
struct ProgramParts {
  Program lower;
  Program upper;
  std::vector<BufferId> crossing;
};

/// Whether the lower part has this weight.
bool is_lower(const Definition& definition, int layers, std::size_t weight);

/// `lower` gets the input and `layers` layers. Neither part yet has the operations that join them.
ProgramParts split_program(const Definition& definition, int layers);

/// Runs the parts one after the other, with the carried buffers crossing through the host.
std::shared_ptr<Executor> bind_split(const Definition& definition, int layers, Device& lower,
                                     Device& upper, const Weights& weights,
                                     const Capacity& capacity);

}  // namespace godwit
