#include "formats/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include <nlohmann/json.hpp>

#include "base/atomic_file.hpp"
#include "base/integer.hpp"
#include "base/quote.hpp"
#include "formats/json_object.hpp"
#include "formats/placement.hpp"

// A file is the length of the header as a little-endian u64, the header as a JSON object, and the
// data, from whose start the header's offsets count.

namespace godwit {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kLengthBytes = sizeof(std::uint64_t);
constexpr const char* kMetadataKey = "__metadata__";

void read_metadata(const Json& record, TensorFile& file) {
  if (record.is_null()) return;
  if (!record.is_object() || !std::ranges::all_of(record, &Json::is_string)) {
    fail_damaged(*file.source, "its metadata is not a map of strings");
  }
  for (const auto& [key, value] : record.items()) file.metadata[key] = value.get<std::string>();
}

Shape read_sizes(const ByteSource& source, std::string_view name, const Json& record,
                 const char* field) {
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() &&
           value.get<std::uint64_t>() <= std::numeric_limits<std::int64_t>::max();
  };
  const auto found = record.find(field);
  if (found == record.end() || !found->is_array() || !std::ranges::all_of(*found, is_size)) {
    fail_damaged(source, "the tensor {} has no valid \"{}\"", quote(name), field);
  }
  return found->get<Shape>();
}

DType read_dtype(const ByteSource& source, std::string_view name, const Json& record) {
  const auto found = record.find("dtype");
  if (found == record.end() || !found->is_string()) {
    fail_damaged(source, "the tensor {} has no valid \"dtype\"", quote(name));
  }
  const auto& spelling = found->get_ref<const std::string&>();
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16, DType::I32, DType::U8}) {
    if (spelling == name_of(dtype)) return dtype;
  }
  fail_element_type(source, name, spelling);
}

TensorEntry read_entry(const ByteSource& source, std::string_view name, const Json& record,
                       std::uint64_t data_start) {
  const DType dtype = read_dtype(source, name, record);
  const Shape shape = read_sizes(source, name, record, "shape");
  check_shape(source, name, shape);
  const Shape range = read_sizes(source, name, record, "data_offsets");
  const auto length = checked_mul(element_count(shape), size_of(dtype));
  if (range.size() != 2 || range[0] > range[1] ||
      length != static_cast<std::uint64_t>(range[1] - range[0])) {
    fail_damaged(source, "the offsets of the tensor {} do not match its type {} and shape {}",
                 quote(name), name_of(dtype), to_string(shape));
  }
  const Extent data{data_start + static_cast<std::uint64_t>(range[0]), *length};
  require_within(source, data, "the tensor " + quote(name));
  return place_tensor(source, name, dtype, shape, contiguous_strides(shape), data, 0);
}

/// The header, padded with spaces so that the data starts at a multiple of 8.
std::string make_header(const std::filesystem::path& path,
                        std::span<const StreamedTensor* const> tensors, const Metadata& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  std::uint64_t offset = 0;
  for (const StreamedTensor* tensor : tensors) {
    if (tensor->name == kMetadataKey || header.contains(tensor->name)) {
      fail(ErrorCode::InvalidArgument, "cannot write {}: the name {} is taken. Rename the tensor.",
           path.string(), quote(tensor->name));
    }
    const std::uint64_t end = offset + tensor->bytes();
    Json& record = header[tensor->name];
    record["dtype"] = name_of(tensor->dtype);
    record["shape"] = tensor->shape;
    record["data_offsets"] = {offset, end};
    offset = end;
  }
  try {
    std::string text = header.dump();
    text.resize(round_up(text.size(), 8), ' ');
    return text;
  } catch (const Json::type_error&) {
    fail(ErrorCode::InvalidArgument,
         "cannot write {}: a tensor's name or the metadata is not UTF-8. Encode it as UTF-8.",
         path.string());
  }
}

}  // namespace

TensorFile read_safetensors(std::shared_ptr<const ByteSource> source) {
  TensorFile file{.container = Container::Safetensors, .source = std::move(source)};
  std::uint64_t length = 0;
  std::memcpy(&length, file.source->read(0, kLengthBytes).span.data(), kLengthBytes);
  const Json header = read_json_object(*file.source, {kLengthBytes, length}, "its header");
  check_tensor_count(*file.source, header.size());
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      read_metadata(item.value(), file);
    } else {
      add_tensor(file, item.key(), [&] {
        return read_entry(*file.source, item.key(), item.value(), kLengthBytes + length);
      });
    }
  }
  check_disjoint(file);
  return file;
}

void write_safetensors(const std::filesystem::path& path, std::span<const StreamedTensor> tensors,
                       Metadata metadata, const std::function<void(Metadata&)>& revise) {
  // The format allows no gaps, so putting wide elements first is what keeps every tensor aligned.
  std::vector<const StreamedTensor*> ordered;
  for (const StreamedTensor& tensor : tensors) ordered.push_back(&tensor);
  std::ranges::sort(ordered, [](const StreamedTensor* a, const StreamedTensor* b) {
    const std::size_t a_width = size_of(a->dtype);
    const std::size_t b_width = size_of(b->dtype);
    return a_width != b_width ? a_width > b_width : a < b;
  });

  const std::string header = make_header(path, ordered, metadata);
  const std::uint64_t length = header.size();
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(header)));
  // Fail now if the output is a pipe, rather than after the last tensor.
  if (revise) file.rewrite(0, {});
  for (const StreamedTensor* tensor : ordered) tensor->write_to(file);
  if (revise) {
    revise(metadata);
    const std::string revised = make_header(path, ordered, metadata);
    if (revised.size() != length) fail(ErrorCode::Internal, "a revised header changed its length");
    file.rewrite(kLengthBytes, std::as_bytes(std::span(revised)));
  }
  file.commit();
}

void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors,
                       const Metadata& metadata) {
  write_safetensors(path, streamed(tensors), metadata);
}

}  // namespace godwit
