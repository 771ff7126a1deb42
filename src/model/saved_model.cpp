#include "model/saved_model.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include "base/quote.hpp"
#include "formats/own_file.hpp"
#include "formats/placement.hpp"
#include "model/fingerprint.hpp"
#include "model/initial_state.hpp"
#include "model/tensor_stream.hpp"

namespace godwit {
namespace {

constexpr OwnFormat kFormat{"model", 1};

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

}  // namespace

void save_model(const Checkpoint& checkpoint, const std::filesystem::path& path,
                const SaveOptions& options) {
  const Definition definition = define_model(checkpoint, {options.precision, options.quantisation});
  const Program& program = definition.program;
  carried_state(checkpoint, program);  // Refuses a state that could not be loaded again.
  checkpoint.verify();
  WeightEncoder encoder(checkpoint, options.threads);
  std::vector<StreamedTensor> tensors;
  Metadata metadata{{kSavedFingerprintKey, fingerprint_of(checkpoint).samples()}};
  const auto add_plain = [&](const std::string& name, DType dtype) {
    tensors.push_back(stream_tensor(encoder, name, {name}, checkpoint.at(name).shape, dtype));
  };

  std::set<std::string> seen;  // One tensor may fill several weights.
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
  if (!options.tokenizer.empty()) metadata[kSavedTokenizerKey] = options.tokenizer;
  if (!options.chat_template.empty()) metadata[kSavedTemplateKey] = options.chat_template;
  if (options.end_token) metadata[kSavedEndTokenKey] = std::to_string(*options.end_token);
  report_progress(tensors, options.progress);
  write_own_file(path, kFormat, std::move(tensors), std::move(metadata));
}

Checkpoint read_saved_model(const TensorFile& file) {
  const auto own = std::make_shared<const OwnFile>(file, kFormat);
  Checkpoint::Tensors tensors;
  for (const auto& [name, entry] : file.tensors) {
    tensors[name] = entry.dtype == DType::U8 ? read_quantised(own, name) : read_plain(own, name);
  }
  return {file.source->name(), std::move(tensors), {{own, &own->index()}}};
}

}  // namespace godwit
