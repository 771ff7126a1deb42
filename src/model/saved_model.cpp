#include "model/saved_model.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include "base/quote.hpp"
#include "formats/own_file.hpp"
#include "formats/placement.hpp"
#include "model/embedder.hpp"
#include "model/fingerprint.hpp"
#include "model/initial_state.hpp"
#include "model/tensor_stream.hpp"

namespace godwit {
namespace {

constexpr OwnFormat kFormat{"model", 2};
/// What a model with neither equalising factors nor Int6 is written as, for earlier programs.
constexpr OwnFormat kFirstFormat{"model", 1};

/// The tensor of a channel set's factors has this after the set's name.
constexpr std::string_view kFactorsEnding = ".factors";

/// Its value is as in "NF4 128 384 columns": the encoding, the matrix's shape, and what is
/// quantised.
std::string quantisation_key(const std::string& tensor) { return "godwit.packed." + tensor; }

std::string describe_quantisation(const WeightSpec& spec, const WeightSource& source,
                                  const Shape& shape) {
  // The only preparation of a quantised weight is a transposition.
  return fmt::format("{} {} {} {}", name_of(spec.encoding), shape[0], shape[1],
                     source.prepare ? "columns" : "rows");
}

Checkpoint::Tensor read_quantised(const std::shared_ptr<const OwnFile>& file,
                                  const std::string& name) {
  const std::string& description = file->metadata(quantisation_key(name));
  std::istringstream words(description);
  std::string encoding_name;
  std::string direction;
  int rows = 0;
  int columns = 0;
  words >> encoding_name >> rows >> columns >> direction;
  const Encoding encoding = encoding_named(encoding_name).value_or(Encoding::F32);
  const bool transposed = direction == "columns";
  const Shape shape{rows, columns};
  if (transposed) std::swap(rows, columns);
  const std::int64_t stride = row_bytes(encoding, columns);
  if (!is_quantised(encoding) || (!transposed && direction != "rows") || rows < 1 || columns < 1 ||
      file->index().tensors.at(name).shape != Shape{rows, stride}) {
    fail_damaged(*file->index().source, "the tensor {} is not quantised as {}", quote(name),
                 quote(description));
  }
  // Gives the matrix's first rows, or if it is quantised by columns, its first columns.
  const auto decode = [=](std::span<const std::byte> quantised) {
    const std::int64_t count = std::ssize(quantised) / stride;
    std::vector<float> values(count * columns);
    for (std::int64_t row = 0; row < count; ++row)
      decode_row(encoding, &quantised[row * stride],
                 std::span(values).subspan(row * columns, columns));
    const auto view =
        TensorView::contiguous(DType::F32, {count, columns}, Bytes::own(std::move(values)));
    return transposed ? view.transposed() : view;
  };
  const auto copy = [=](std::int64_t first_row, std::span<std::byte> out) {
    file->read(name, first_row * stride, out);
  };
  return {.shape = shape,
          .open = [=] { return decode(file->view(name).bytes.span); },
          .quantised = Checkpoint::Quantised{encoding, transposed, copy},
          .bits = quant_layout_of(encoding).bits,
          .open_corner =
              [=](std::int64_t height, std::int64_t width) {
                const TensorFile& index = file->index();
                const TensorView quantised =
                    index.corner(index.tensors.at(name), transposed ? width : height, stride);
                return decode(quantised.bytes.span).corner(height, width);
              }};
}

Checkpoint::Tensor read_plain(const std::shared_ptr<const OwnFile>& file, const std::string& name) {
  const TensorEntry* entry = &file->index().tensors.at(name);
  return {.shape = entry->shape,
          .open = [=] { return file->view(name); },
          .open_into = [=](ReadBuffer& buffer) { return file->view(name, &buffer); },
          .open_corner =
              [=](std::int64_t rows, std::int64_t columns) {
                return file->index().corner(*entry, rows, columns);
              }};
}

/// Makes a quantised tensor give the values from before equalisation.
void undo_scaling(Checkpoint::Tensor& tensor, const ScalingFactors& scaling) {
  const auto undo = [scaling](const TensorView& view) {
    std::vector<float> values = view.to_floats();
    for (std::int64_t row = 0; row < view.shape[0]; ++row)
      scaling.undo(row, std::span(values).subspan(row * view.shape[1], view.shape[1]));
    return TensorView::contiguous(DType::F32, view.shape, Bytes::own(std::move(values)));
  };
  tensor.open = [undo, open = tensor.open] { return undo(open()); };
  tensor.open_corner = [undo, corner = tensor.open_corner](std::int64_t rows,
                                                           std::int64_t columns) {
    return undo(corner(rows, columns));
  };
}

bool fits_set(const Checkpoint& checkpoint, const ChannelSet& set, std::span<const float> factors) {
  const std::string& reader = set.readers.front();
  return checkpoint.dimension(reader, has_output_rows(reader) ? 1 : 0) == std::ssize(factors) &&
         std::ranges::all_of(factors, [&](float x) { return is_equalising_factor(x, set); });
}

Checkpoint::Tensors with_true_values(const Checkpoint& stored, const Checkpoint::Factors& factors,
                                     const ByteSource& source) {
  const int layers = define_model(stored).info.layers;
  Checkpoint::Tensors tensors = stored.tensors();
  std::size_t known = 0;
  for (int layer = 0; layer <= layers; ++layer) {
    std::vector<ChannelSet> sets = channel_sets(stored, layer, layer == layers);
    std::erase_if(sets, [&](const ChannelSet& set) { return !factors.contains(set.name); });
    known += sets.size();
    std::set<std::string> scaled;
    for (const ChannelSet& set : sets) {
      if (!fits_set(stored, set, factors.at(set.name)))
        fail_damaged(source, "the factors of {} do not fit it", set.name);
      scaled.insert(set.readers.begin(), set.readers.end());
      scaled.insert(set.writers.begin(), set.writers.end());
    }
    for (const std::string& name : scaled) {
      const MatrixScaling scaling = scaling_of(sets, name);
      if (tensors.at(name).quantised)
        undo_scaling(tensors.at(name),
                     {has_output_rows(name) ? scaling : scaling.transposed(), factors});
    }
  }
  if (known < factors.size()) fail_damaged(source, "it has factors for channels that it lacks");
  return tensors;
}

}  // namespace

void save_model(const Checkpoint& checkpoint, const std::filesystem::path& path,
                const SaveOptions& options) {
  const Definition definition = define_model(checkpoint, {options.precision, options.quantisation});
  const Program& program = definition.program;
  carried_state(checkpoint, program);  // Refuses a state that could not be loaded again.
  checkpoint.verify();
  WeightEncoder encoder(checkpoint, options.threads, definition.equalised);
  std::vector<StreamedTensor> tensors;
  Metadata metadata{{kSavedFingerprintKey, fingerprint_of(checkpoint).samples()}};
  const auto add_plain = [&](const std::string& name, DType dtype) {
    tensors.push_back(stream_tensor(encoder, name, {name}, checkpoint.at(name).shape, dtype));
  };

  std::set<std::string> seen{""};  // One tensor may fill several weights, and constants have none.
  for (std::size_t i = 0; i < program.weights.size(); ++i) {
    const WeightSpec& spec = program.weights[i];
    const WeightSource& source = definition.sources[i];
    if (!seen.insert(source.tensor).second) continue;
    if (is_quantised(spec.encoding)) {
      tensors.push_back(stream_quantised(encoder, source, spec));
      metadata[quantisation_key(source.tensor)] =
          describe_quantisation(spec, source, checkpoint.at(source.tensor).shape);
    } else {
      add_plain(source.tensor, spec.encoding == Encoding::F16 ? DType::F16 : DType::F32);
    }
  }
  for (const StateSpec& part : program.states) {
    if (checkpoint.has(carrier_of(part))) add_plain(carrier_of(part), DType::F32);
  }
  if (checkpoint.has(kRerankerSources)) add_plain(kRerankerSources, DType::F32);
  for (const auto& [set, factors] : encoder.factors()) {
    const auto write = [&values = factors](const ByteSink& sink) {
      sink(std::as_bytes(std::span(values)));
    };
    tensors.push_back(
        {set + std::string(kFactorsEnding), DType::F32, {std::ssize(factors)}, write});
  }
  const bool is_first_format =
      encoder.factors().empty() &&
      std::ranges::count(program.weights, Encoding::Int6, &WeightSpec::encoding) == 0;
  if (!options.tokenizer.empty()) metadata[kSavedTokenizerKey] = options.tokenizer;
  if (!options.chat_template.empty()) metadata[kSavedTemplateKey] = options.chat_template;
  if (options.end_token) metadata[kSavedEndTokenKey] = std::to_string(*options.end_token);
  report_progress(tensors, options.progress);
  write_own_file(path, is_first_format ? kFirstFormat : kFormat, std::move(tensors),
                 std::move(metadata));
}

Checkpoint read_saved_model(const TensorFile& file) {
  const auto own = std::make_shared<const OwnFile>(file, kFormat);
  Checkpoint::Tensors tensors;
  Checkpoint::Factors factors;
  for (const auto& [name, entry] : file.tensors) {
    if (name.ends_with(kFactorsEnding)) {
      factors[name.substr(0, name.size() - kFactorsEnding.size())] = own->view(name).to_floats();
    } else {
      tensors[name] = entry.dtype == DType::U8 ? read_quantised(own, name) : read_plain(own, name);
    }
  }
  const Checkpoint::Files files{{own, &own->index()}};
  Checkpoint stored(file.source->name(), std::move(tensors), files);
  if (factors.empty()) return stored;
  Checkpoint model(stored.name(), with_true_values(stored, factors, *file.source), files);
  return std::move(model).equalised(std::move(factors));
}

}  // namespace godwit
