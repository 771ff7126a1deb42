#pragma once

#include <vector>

#include "server/core/call.hpp"

namespace godwit::server {

/// How a model's embedding becomes the vector that a client gets.
struct VectorShape {
  int dimensions = 0;  ///< The first so many are kept.
  bool unit = true;    ///< They are then scaled to length 1.

  [[nodiscard]] std::vector<float> of(Completed& completed) const;
};

/// Reads `dimensions` and `normalize`.
VectorShape read_vector_shape(const Field& body, const CallContext& context);

}  // namespace godwit::server
