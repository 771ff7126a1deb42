#include "model/builder.hpp"

#include "base/error.hpp"
#include "model/initial_state.hpp"

namespace godwit {

namespace {

Encoding encoding_of(Scheme scheme, Encoding unquantised) {
  switch (scheme) {
    case Scheme::None: break;
    case Scheme::Int8: return Encoding::Int8;
    case Scheme::NF4: return Encoding::NF4;
    case Scheme::SF4: return Encoding::SF4;
  }
  return unquantised;
}

}  // namespace

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, const DefineOptions& options)
    : checkpoint_(checkpoint),
      options_(options),
      encoding_(options.precision == Precision::Fp16 ? Encoding::F16 : Encoding::F32) {}

void ModelBuilder::enter_layer(int layer) {
  layer_ = layer;
  prefix_ = fmt::format("blocks.{}.", layer);
}

void ModelBuilder::leave_layers() { prefix_.clear(); }

/// A `shape` of one dimension takes any of as many elements: vectors come as [1, 1, C] or [H, N]
/// too.
const Checkpoint::Tensor& ModelBuilder::accept(const std::string& name, const Shape& shape) {
  const Checkpoint::Tensor& tensor = checkpoint_.at(name);
  if (shape.size() == 1 ? element_count(tensor.shape) != shape[0] : tensor.shape != shape) {
    fail(ErrorCode::BadFormat,
         "{}: {} has the shape {}, but the rest of the model needs {}. "
         "Use an unmodified checkpoint.",
         checkpoint_.name(), name, to_string(tensor.shape), to_string(shape));
  }
  accepted_.insert(name);
  return tensor;
}

WeightId ModelBuilder::declare(WeightSpec spec,
                               std::function<TensorView(const TensorView&)> prepare) {
  definition_.sources.push_back({spec.name, std::move(prepare)});
  return definition_.program.add(std::move(spec));
}

WeightId ModelBuilder::vector(const std::string& name, int size) {
  accept(prefix_ + name, {size});
  return declare({prefix_ + name, WeightUse::Vector, 1, size});
}

Norm ModelBuilder::norm(const std::string& name, int size, float epsilon) {
  return {vector(name + ".weight", size), vector(name + ".bias", size), epsilon};
}

WeightId ModelBuilder::large(const std::string& name, WeightUse use, int outputs, int inputs) {
  WeightSpec spec{prefix_ + name + ".weight", use, outputs, inputs, encoding_};
  if (const auto& packed = accept(spec.name, {outputs, inputs}).packed) {
    // Blocks cannot be turned without quantising again, so the file's orientation decides.
    if (packed->transposed && use != WeightUse::SparseMatrix) {
      fail(ErrorCode::BadFormat,
           "{}: {} is packed by columns, which only a feed-forward output may be. Convert the "
           "model again.",
           checkpoint_.name(), spec.name);
    }
    if (!packed->transposed && use == WeightUse::SparseMatrix) spec.use = WeightUse::Matrix;
    spec.encoding = packed->encoding;
  } else if (!prefix_.empty()) {
    spec.encoding = encoding_of(options_.quantisation.of_layer(layer_), encoding_);
  }
  if (spec.use != WeightUse::SparseMatrix) return declare(std::move(spec));
  std::swap(spec.rows, spec.columns);
  return declare(std::move(spec), &TensorView::transposed);
}

WeightId ModelBuilder::table(const std::string& name, int rows, int columns) {
  return large(name, WeightUse::Table, rows, columns);
}

WeightId ModelBuilder::matrix(const std::string& name, int outputs, int inputs) {
  return large(name, WeightUse::Matrix, outputs, inputs);
}

WeightId ModelBuilder::sparse_matrix(const std::string& name, int outputs, int inputs) {
  return large(name, WeightUse::SparseMatrix, outputs, inputs);
}

WeightId ModelBuilder::factor(const std::string& name, int inputs, int outputs) {
  accept(prefix_ + name, {inputs, outputs});
  return declare({prefix_ + name, WeightUse::Matrix, outputs, inputs, encoding_},
                 &TensorView::transposed);
}

void ModelBuilder::ignore(const std::string& name) { accepted_.insert(prefix_ + name); }

BufferId ModelBuilder::buffer(const std::string& name, int width) {
  return definition_.program.buffer({name, width});
}

BufferId ModelBuilder::product_input(const std::string& name, int width) {
  return definition_.program.buffer({name, width, RowSet::Tokens, encoding_});
}

StateId ModelBuilder::state(const std::string& name, int width, int head_size) {
  accepted_.insert(carrier_of({name, layer_}));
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
  const BufferId normed =
      program.buffer({"head.normed", program[residual].width, RowSet::Outputs, encoding_});
  emit(Head{residual, norm, matrix, normed, program.logits});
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
