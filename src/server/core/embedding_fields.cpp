#include "server/core/embedding_fields.hpp"

#include <cmath>

namespace godwit::server {

std::vector<float> VectorShape::of(Completed& completed) const {
  std::vector<float> vector = std::move(completed.result.answers.at(0).end->embedding);
  vector.resize(dimensions);
  double squares = 0;
  for (const double value : vector) squares += value * value;
  if (!unit || squares == 0) return vector;
  const double length = std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value / length);
  return vector;
}

VectorShape read_vector_shape(const Field& body, const CallContext& context) {
  const int width = context.model().info().width;
  return {body["dimensions"].integer_or(width, 1, width), body["normalize"].boolean_or(true)};
}

}  // namespace godwit::server
