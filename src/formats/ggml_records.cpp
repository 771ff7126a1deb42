#include "formats/ggml_records.hpp"

#include <algorithm>

#include "base/integer.hpp"
#include "base/quote.hpp"
#include "formats/ggml_blocks.hpp"

namespace godwit {
namespace {

TensorEntry entry_of_type(const ByteSource& source, std::string_view name, std::string_view type) {
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    if (type == name_of(dtype)) return {.dtype = dtype};
  }
  if (type == "Q8_0") return {.blocks = Encoding::Int8};
  if (const auto encoding = encoding_named(type)) return {.blocks = encoding};
  fail(ErrorCode::Unsupported,
       "{} stores the tensor {} as {}, which Godwit does not read. Use a file of F32, F16, BF16, "
       "Q8_0, Q4_0, Q4_1, Q5_0, Q5_1 or Q2_K to Q6_K.",
       source.name(), quote(name), type);
}

}  // namespace

Extent Cursor::skip(std::uint64_t length) {
  const Extent extent{position_, length};
  require_within(source_, extent, "a field of its index");
  position_ += length;
  return extent;
}

std::string_view Cursor::take(std::uint64_t length) {
  constexpr std::uint64_t kReadAhead = 4096;
  const std::uint64_t offset = skip(length).offset;
  if (position_ > ahead_offset_ + ahead_.span.size()) {
    ahead_ = source_.read(offset, std::clamp(kReadAhead, length, source_.size() - offset));
    ahead_offset_ = offset;
  }
  return ahead_.text().substr(offset - ahead_offset_, length);
}

std::string Cursor::text(std::uint64_t length) {
  require_within(source_, {position_, length}, "a field of its index");
  text_bytes_ += length;
  if (text_bytes_ > kMostTextBytes)
    fail_damaged(source_, "its index claims more than {} bytes of text", kMostTextBytes);
  return std::string(take(length));
}

void Cursor::fail_rank(std::string_view tensor, std::uint32_t rank) const {
  fail_damaged(source_, "the tensor {} has {} dimensions", quote(tensor), rank);
}

const TensorEntry& add_ggml_tensor(TensorFile& file, const std::string& name, std::string_view type,
                                   const Shape& shape, std::uint64_t offset) {
  const ByteSource& source = *file.source;
  TensorEntry entry = entry_of_type(source, name, type);
  check_shape(source, name, shape);
  const std::int64_t count = element_count(shape);
  const int block = entry.blocks ? quant_layout_of(*entry.blocks).block : 1;
  const auto length = checked_mul(
      count / block, entry.blocks ? ggml_block_bytes(*entry.blocks) : size_of(entry.dtype));
  if (!length || count == 0 || (shape.empty() ? 1 : shape.back()) % block != 0) {
    fail_damaged(source, "the tensor {} cannot have the type {} and the shape {}", quote(name),
                 type, to_string(shape));
  }
  require_within(source, {offset, *length}, "the tensor " + quote(name));
  entry.shape = shape;
  entry.strides = contiguous_strides(shape);
  entry.offset = offset;
  entry.length = *length;
  const auto [place, is_new] = file.tensors.emplace(name, std::move(entry));
  if (!is_new) fail_damaged(source, "it has two tensors named {}", quote(name));
  return place->second;
}

std::string ggml_type_name(std::span<const std::string_view> types, std::uint32_t number) {
  return number < types.size() ? std::string(types[number]) : fmt::format("type {}", number);
}

}  // namespace godwit
