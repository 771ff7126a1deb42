#include "model/builder.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "model/initial_state.hpp"

namespace godwit {

namespace {

/// For the head and the low-rank factors, which lose too much accuracy at 4 bits.
constexpr Encoding kSideEncoding = Encoding::Int8;

Encoding encoding_of(Scheme scheme, Encoding unquantised) {
  switch (scheme) {
    case Scheme::None: break;
    case Scheme::Int8: return Encoding::Int8;
    case Scheme::Int6: return Encoding::Int6;
    case Scheme::NF4: return Encoding::NF4;
    case Scheme::SF4: return Encoding::SF4;
  }
  return unquantised;
}

/// Part of a tensor, from its element at `offset` on.
TensorView window(const TensorView& whole, std::int64_t offset, Shape shape, Shape strides) {
  return {whole.dtype,
          std::move(shape),
          std::move(strides),
          {whole.bytes.span.subspan(offset * size_of(whole.dtype)), whole.bytes.owner}};
}

}  // namespace

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, const ModelInfo& info,
                           const DefineOptions& options)
    : checkpoint_(checkpoint),
      options_(options),
      encoding_(options.precision == Precision::Fp16 ? Encoding::F16 : Encoding::F32),
      definition_{info},
      emitter_(definition_, options.hooks) {}

void ModelBuilder::enter_layer(int layer) {
  emitter_.begin_layer(layer);
  prefix_ = fmt::format("blocks.{}.", layer);
  equalise(layer, options_.quantisation.of_layer(layer) != Scheme::None);
}

void ModelBuilder::leave_layers() {
  emitter_.begin_layer(definition_.info.layers);
  prefix_.clear();
  equalise(definition_.info.layers, quantises_every_layer());
}

void ModelBuilder::begin_entry(BufferId result) {
  emitter_.begin_entry(result);
  in_entry_ = true;
  first_set_ = definition_.equalised.size();
}

Scheme ModelBuilder::scheme() const {
  return in_entry_ ? Scheme::None : options_.quantisation.of_layer(emitter_.layer());
}

/// Rows that are stored quantised cannot be scaled, so their file decides.
void ModelBuilder::equalise(int layer, bool quantised) {
  const auto is_stored = [&](const std::string& name) {
    return checkpoint_.at(name).quantised.has_value();
  };
  first_set_ = definition_.equalised.size();
  for (ChannelSet& set : channel_sets(checkpoint_, layer, prefix_.empty())) {
    if (checkpoint_.factors().contains(set.name) ||
        (quantised && std::ranges::none_of(set.readers, is_stored) &&
         std::ranges::none_of(set.writers, is_stored))) {
      definition_.equalised.push_back(std::move(set));
    }
  }
}

const ChannelSet* ModelBuilder::equalised(const std::string& name) const {
  const auto sets = std::span(definition_.equalised).subspan(first_set_);
  const auto found = std::ranges::find(sets, prefix_ + name, &ChannelSet::name);
  return found == sets.end() ? nullptr : &*found;
}

WeightId ModelBuilder::gain(const std::string& block) {
  const ChannelSet* set = equalised(block + ".input");
  if (set == nullptr) return {};
  return definition_.constant(set->name, definition_.info.width, 1, {set->name, -1});
}

WeightId ModelBuilder::constant(float value) {
  return definition_.constant(prefix_ + "constant", definition_.info.width, value);
}

void ModelBuilder::holds_scaled_inputs(BufferId buffer) {
  emitter_.mark_scaled(buffer, equalised("att.input")->name);
}

/// A one-dimensional `shape` accepts any tensor with that many elements, since vectors are also
/// stored as [1, 1, C] or [H, N].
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
  const MatrixScaling scaling =
      scaling_of(std::span(definition_.equalised).subspan(first_set_), spec.name);
  definition_.sources.push_back({spec.name, std::move(prepare),
                                 spec.use == WeightUse::Matrix ? scaling : scaling.transposed()});
  return definition_.program.add(std::move(spec));
}

WeightId ModelBuilder::repeated(const std::string& name, int size, int repeats, Formula formula) {
  accept(prefix_ + name, {size});
  return declare({prefix_ + name, WeightUse::Vector, 1, size * repeats},
                 [=](const TensorView& stored) {
                   std::vector<float> values;
                   for (const float value : stored.to_floats()) {
                     values.insert(values.end(), repeats,
                                   formula != nullptr ? static_cast<float>(formula(value)) : value);
                   }
                   return TensorView::contiguous(DType::F32, {std::int64_t{size} * repeats},
                                                 Bytes::own(std::move(values)));
                 });
}

WeightId ModelBuilder::vector(const std::string& name, int size, Formula formula) {
  return repeated(name, size, 1, formula);
}

WeightId ModelBuilder::head_vector(const std::string& name, Formula formula) {
  const ModelInfo& info = definition_.info;
  const bool per_head = element_count(checkpoint_.at(prefix_ + name).shape) == info.heads();
  return per_head ? repeated(name, info.heads(), info.head_size, formula)
                  : vector(name, info.width, formula);
}

Norm ModelBuilder::norm(const std::string& name, int size, float epsilon) {
  return {vector(name + ".weight", size), vector(name + ".bias", size), epsilon};
}

bool ModelBuilder::quantises_every_layer() const {
  for (int layer = 0; layer < definition_.info.layers; ++layer) {
    if (options_.quantisation.of_layer(layer) == Scheme::None) return false;
  }
  return true;
}

WeightId ModelBuilder::large(const std::string& name, WeightUse use, int outputs, int inputs) {
  WeightSpec spec{prefix_ + name + ".weight", use, outputs, inputs, encoding_};
  if (const auto& quantised = accept(spec.name, {outputs, inputs}).quantised) {
    // Quantised blocks cannot be transposed without requantising, so the file's orientation
    // decides.
    if (quantised->transposed &&
        (use != WeightUse::SparseMatrix || quantised->encoding > Encoding::SF4)) {
      fail(ErrorCode::BadFormat,
           "{}: {} is quantised by columns, which only a feed-forward output in Int8, Int6, NF4 or "
           "SF4 may be. Convert the model again.",
           checkpoint_.name(), spec.name);
    }
    if (!quantised->transposed && use == WeightUse::SparseMatrix) {
      spec.use = WeightUse::Matrix;
      spec.sparse_inputs = true;
    }
    spec.encoding = quantised->encoding;
  } else if (use == WeightUse::Table) {
    if (!prefix_.empty() && scheme() != Scheme::None) spec.encoding = kSideEncoding;
  } else if (!prefix_.empty()) {
    // In trained models, this one has inputs with millions of times the energy of the others.
    if (spec.name != "blocks.0.att.output.weight") spec.encoding = encoding_of(scheme(), encoding_);
  } else if (quantises_every_layer()) {
    spec.encoding = kSideEncoding;
  }
  if (spec.use != WeightUse::SparseMatrix) return declare(std::move(spec));
  std::swap(spec.rows, spec.columns);
  return declare(std::move(spec), &TensorView::transposed);
}

WeightId ModelBuilder::matrix(const std::string& name, int outputs, int inputs) {
  return large(name, WeightUse::Matrix, outputs, inputs);
}

WeightId ModelBuilder::sparse_matrix(const std::string& name, int outputs, int inputs) {
  return large(name, WeightUse::SparseMatrix, outputs, inputs);
}

WeightId ModelBuilder::table(const std::string& name, int width) {
  return large(name, WeightUse::Table, definition_.info.vocabulary, width);
}

WeightId ModelBuilder::factor(const std::string& name, int inputs, int outputs) {
  WeightSpec spec{prefix_ + name, WeightUse::Matrix, outputs, inputs, encoding_};
  if (const auto& quantised = accept(spec.name, {inputs, outputs}).quantised) {
    if (quantised->transposed) spec.encoding = quantised->encoding;
  } else if (scheme() != Scheme::None) {
    spec.encoding = kSideEncoding;
  }
  return declare(std::move(spec), &TensorView::transposed);
}

WeightId ModelBuilder::factor_side_by_side(const std::string& name, int inputs, int outputs,
                                           Part part) {
  accept(prefix_ + name, {inputs, std::int64_t{part.count} * outputs});
  return declare({prefix_ + name, WeightUse::Matrix, outputs, inputs, encoding_},
                 [=](const TensorView& all) {
                   return window(all, all.strides[1] * outputs * part.index, {outputs, inputs},
                                 {all.strides[1], all.strides[0]});
                 });
}

WeightId ModelBuilder::factor_stacked(const std::string& name, int inputs, int outputs, Part part) {
  accept(prefix_ + name, {part.count, inputs, outputs});
  return declare({prefix_ + name, WeightUse::Matrix, outputs, inputs, encoding_},
                 [=](const TensorView& all) {
                   return window(all, all.strides[0] * part.index, {outputs, inputs},
                                 {all.strides[2], all.strides[1]});
                 });
}

void ModelBuilder::ignore(const std::string& name) { accepted_.insert(prefix_ + name); }

BufferId ModelBuilder::buffer(const std::string& name, int width) {
  return definition_.program.buffer({name, width});
}

BufferId ModelBuilder::matmul_input(const std::string& name, int width) {
  return definition_.program.buffer({name, width, RowSet::Tokens, encoding_});
}

BufferId ModelBuilder::carried(BufferId buffer) {
  if (std::ranges::count(definition_.carried, buffer) == 0) definition_.carried.push_back(buffer);
  return buffer;
}

StateId ModelBuilder::state(StateSpec spec) {
  spec.layer = emitter_.layer();
  if (spec.head_size > 0 && options_.state_precision == Precision::Fp16)
    spec.encoding = Encoding::F16;
  spec.quantisable =
      spec.head_size > 0 && !options_.state_precision && options_.precision == Precision::Fp16;
  accepted_.insert(carrier_of(spec));
  return definition_.program.add(std::move(spec));
}

BufferId ModelBuilder::embed(const std::string& table) {
  const ModelInfo& info = definition_.info;
  const BufferId out = definition_.program.embedding = buffer("embedding", info.width);
  definition_.program.tokens = info.vocabulary;
  emit(Embed{this->table(table, info.width), out});
  return out;
}

void ModelBuilder::head(BufferId residual, const Norm& norm, const std::string& matrix) {
  const ModelInfo& info = definition_.info;
  Program& program = definition_.program;
  const BufferId normed = program.buffer({"head.normed", info.width, RowSet::Outputs, encoding_});
  program.logits = program.buffer({"logits", info.vocabulary, RowSet::Outputs});
  program.hidden = residual;
  emit(Head{residual, norm, this->matrix(matrix, info.vocabulary, info.width), normed,
            program.logits});
}

Definition ModelBuilder::finish() && {
  const ModelInfo& info = definition_.info;
  for (const auto& [name, tensor] : checkpoint_.tensors()) {
    if (!accepted_.contains(name)) {
      fail(ErrorCode::Unsupported,
           "{} is an unknown variant of RWKV-{}: it has the tensor {}, which that architecture "
           "lacks. Use a plain RWKV-{} model (rwkv7b files are another architecture).",
           checkpoint_.name(), info.version, quote(name), info.version);
    }
  }
  emitter_.finish();
  return std::move(definition_);
}

}  // namespace godwit
