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

EmbeddingOptions read_embedding_options(const Field& body) {
  constexpr std::size_t kMostInstructionBytes = 4096;  // Every input repeats it.
  EmbeddingOptions options{.instruction = body["instruction"].string_or("")};
  if (options.instruction.size() > kMostInstructionBytes)
    body["instruction"].refuse("may have at most " + std::to_string(kMostInstructionBytes) +
                               " bytes");
  if (const Field head = body["head"]) {
    options.head = static_cast<EmbeddingOptions::Head>(
        head.one_of({"retrieval", "similarity", "classification"}));
  }
  return options;
}

schema::Fields embedding_option_fields() {
  using namespace schema;
  return {
      {"head", one_of({"retrieval", "similarity", "classification"}).describe("For an embedder.")},
      {"instruction", string().describe("The task, if the inputs are queries.")}};
}

VectorShape read_vector_shape(const Field& body, const CallContext& context) {
  const int width = context.model().info().width;
  return {body["dimensions"].integer_or(width, 1, width), body["normalize"].boolean_or(true)};
}

}  // namespace godwit::server
