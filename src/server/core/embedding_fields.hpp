#pragma once

#include <vector>

#include "server/core/call.hpp"
#include "server/core/schema.hpp"

namespace godwit::server {

/// How a model's embedding becomes the vector that a client gets.
struct VectorShape {
  int dimensions = 0;  ///< The first so many are kept.
  bool unit = true;    ///< They are then scaled to length 1.

  [[nodiscard]] std::vector<float> of(Completed& completed) const;
};

/// Reads `head` and `instruction`.
EmbeddingOptions read_embedding_options(const Field& body);
/// Those two.
schema::Fields embedding_option_fields();

/// Reads `dimensions` and `normalize`.
VectorShape read_vector_shape(const Field& body, const CallContext& context);

}  // namespace godwit::server
