#include "model/builder.hpp"

#include "base/error.hpp"

namespace godwit {

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, Precision precision)
    : checkpoint_(checkpoint),
      encoding_(precision == Precision::Fp16 ? Encoding::F16 : Encoding::F32) {}

void ModelBuilder::enter_layer(int layer) {
  layer_ = layer;
  prefix_ = fmt::format("blocks.{}.", layer);
}

void ModelBuilder::leave_layers() { prefix_.clear(); }

WeightId ModelBuilder::declare(const std::string& name, WeightUse use, const Shape& shape,
                               bool transposed) {
  const std::string tensor = prefix_ + name;
  const Shape& found = checkpoint_.at(tensor).shape;
  // Vectors come as [C], [1, 1, C] or [H, N].
  const bool vector = use == WeightUse::Vector;
  if (vector ? element_count(found) != shape[1] : found != shape) {
    fail(ErrorCode::BadFormat,
         "{}: {} has the shape {}, but the rest of the model needs {}. "
         "Use an unmodified checkpoint.",
         checkpoint_.name(), tensor, to_string(found), to_string(vector ? Shape{shape[1]} : shape));
  }
  accepted_.insert(tensor);
  definition_.sources.push_back({tensor, transposed});
  return definition_.program.add(WeightSpec{.name = tensor,
                                            .use = use,
                                            .rows = static_cast<int>(shape[transposed ? 1 : 0]),
                                            .columns = static_cast<int>(shape[transposed ? 0 : 1]),
                                            .encoding = vector ? Encoding::F32 : encoding_});
}

WeightId ModelBuilder::vector(const std::string& name, int size) {
  return declare(name, WeightUse::Vector, {1, size}, false);
}

Norm ModelBuilder::norm(const std::string& name, int size, float epsilon) {
  return {vector(name + ".weight", size), vector(name + ".bias", size), epsilon};
}

WeightId ModelBuilder::table(const std::string& name, int rows, int columns) {
  return declare(name + ".weight", WeightUse::Table, {rows, columns}, false);
}

WeightId ModelBuilder::matrix(const std::string& name, int outputs, int inputs) {
  return declare(name + ".weight", WeightUse::Matrix, {outputs, inputs}, false);
}

WeightId ModelBuilder::sparse_matrix(const std::string& name, int outputs, int inputs) {
  return declare(name + ".weight", WeightUse::SparseMatrix, {outputs, inputs}, true);
}

WeightId ModelBuilder::factor(const std::string& name, int inputs, int outputs) {
  return declare(name, WeightUse::Matrix, {inputs, outputs}, true);
}

void ModelBuilder::ignore(const std::string& name) { accepted_.insert(prefix_ + name); }

BufferId ModelBuilder::buffer(const std::string& name, int width) {
  return definition_.program.buffer({name, width});
}

BufferId ModelBuilder::product_input(const std::string& name, int width) {
  return definition_.program.buffer({name, width, RowSet::Tokens, encoding_});
}

StateId ModelBuilder::state(const std::string& name, int width, int head_size) {
  return definition_.program.add(StateSpec{name, layer_, width, head_size});
}

void ModelBuilder::emit(Operation op) { definition_.program.operations.push_back(std::move(op)); }

BufferId ModelBuilder::embed(WeightId table, const Norm& norm) {
  Program& program = definition_.program;
  const int width = program[table].columns;
  program.embedding = buffer("embedding", width);
  const BufferId residual = buffer("x", width);
  emit(Embed{table, program.embedding});
  emit(Normalize{program.embedding, norm, width, residual});
  return residual;
}

void ModelBuilder::head(BufferId residual, const Norm& norm, WeightId matrix) {
  Program& program = definition_.program;
  program.logits = program.buffer({"logits", program[matrix].rows, RowSet::Outputs});
  emit(Head{residual, norm, matrix, program.logits});
}

Definition ModelBuilder::finish(const ModelInfo& info) && {
  for (const auto& [name, tensor] : checkpoint_.tensors()) {
    if (!accepted_.contains(name)) {
      fail(ErrorCode::Unsupported,
           "{} is an unknown variant of RWKV-{}: it has the tensor {}, which that architecture "
           "lacks. Use a plain RWKV-{} model (rwkv7a and rwkv7b files are other architectures).",
           checkpoint_.name(), info.version, name, info.version);
    }
  }
  definition_.info = info;
  return std::move(definition_);
}

}  // namespace godwit
