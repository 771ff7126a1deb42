#include "formats/tensor_file.hpp"

#include <algorithm>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "base/real.hpp"
#include "formats/ggml_blocks.hpp"
#include "formats/gguf.hpp"
#include "formats/placement.hpp"
#include "formats/pth.hpp"
#include "formats/read_buffer.hpp"
#include "formats/rwkv_cpp.hpp"
#include "formats/safetensors.hpp"
#include "formats/storage_checksum.hpp"

namespace godwit {
namespace {
using namespace std::string_view_literals;

constexpr std::uint64_t kHeadBytes = 512;
constexpr std::size_t kShortestHead = 9;

/// The format has no magic number: it starts with a u64 that is far below 2^32, and a brace.
bool is_safetensors(std::string_view head) { return head.substr(4, 5) == "\0\0\0\0{"sv; }

bool is_zip(std::string_view head) {
  return head.starts_with("PK\3\4") || head.starts_with("PK\5\6");
}

bool is_pickle(std::string_view head) { return head[0] == '\x80' && head[1] >= 2 && head[1] <= 5; }

/// A CBOR map whose first key is "context", or in the oldest files "info".
bool is_prefab(std::string_view head) {
  const std::string_view rest = head.substr(1);
  return (head[0] & 0xE0) == 0xA0 && (rest.starts_with("gcontext") || rest.starts_with("dinfo"));
}

bool is_html(std::string_view head) {
  const std::string lower = lower_case(head);
  return lower.find("<!doctype html") != std::string::npos ||
         lower.find("<html") != std::string::npos;
}

/// Says what a file that is in no accepted format appears to be.
[[noreturn]] void refuse(const std::string& name, std::string_view head) {
  if (is_prefab(head)) {
    fail(ErrorCode::Unsupported,
         "{} is a prefab, a dump of the internal structures of ai00 or web-rwkv. Load the .st or "
         ".pth model that it was made from; `godwit convert` saves that merged and quantised.",
         name);
  }
  if (is_pickle(head)) {
    fail(ErrorCode::Unsupported,
         "{} is a bare pickle, the format of PyTorch before 2020 (version 1.6). If you trust the "
         "file, load it with a current PyTorch and write it again with torch.save.",
         name);
  }
  if (head.starts_with("version https://git-lfs")) {
    fail(ErrorCode::BadFormat,
         "{} is a Git LFS pointer, not the file that it stands for. "
         "Run `git lfs pull` in its repository, or download the file itself.",
         name);
  }
  if (is_html(head)) {
    fail(ErrorCode::BadFormat,
         "{} is an HTML page, not a file of tensors. Download it again from the direct link "
         "(on huggingface.co, with /resolve/ in place of /blob/), signed in if the model needs it.",
         name);
  }
  if (head.find_first_not_of('\0') == std::string_view::npos) {
    fail(ErrorCode::BadFormat,
         "{} starts with nothing but zeros, as an unfinished download may. Download or copy it "
         "again.",
         name);
  }
  fail(ErrorCode::BadFormat,
       "{} is in no format that Godwit reads: it starts with {}. "
       "Give a PyTorch checkpoint (.pth), a safetensors file (.st, .safetensors), a GGUF file or "
       "a .bin of rwkv.cpp.",
       name, quote(head.substr(0, 16)));
}

TensorView decode_blocks(const TensorFile& file, const TensorEntry& entry) {
  const std::int64_t columns = entry.shape.back();
  std::vector<float> values(element_count(entry.shape));
  std::vector<std::byte> quantised(row_bytes(*entry.blocks, columns));
  for (std::int64_t row = 0; row * columns < std::ssize(values); ++row) {
    file.read_quantised(entry, row, quantised);
    decode_row(*entry.blocks, quantised.data(), std::span(values).subspan(row * columns, columns));
  }
  return TensorView::contiguous(DType::F32, entry.shape, Bytes::own(std::move(values)));
}

}  // namespace

std::string_view name_of(Container container) {
  switch (container) {
    case Container::Pth: return "pth";
    case Container::Safetensors: return "safetensors";
    case Container::Gguf: return "GGUF";
    case Container::RwkvCpp: return "rwkv.cpp";
  }
  return "";
}

std::string_view TensorEntry::type_name() const {
  if (!blocks) return name_of(dtype);
  return blocks == Encoding::Int8 ? "Q8_0" : name_of(*blocks);
}

TensorView TensorFile::view(std::string_view name, ReadBuffer* buffer) const {
  if (const auto error = unreadable.find(name); error != unreadable.end())
    throw Error(error->second);
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    fail(ErrorCode::BadFormat,
         "{} has no tensor {}. Check that it is the right file, and complete.", source->name(),
         quote(name));
  }
  const TensorEntry& entry = found->second;
  if (entry.blocks) return decode_blocks(*this, entry);
  const auto observe = [&](std::uint64_t offset, std::span<const std::byte> piece) {
    if (entry.checksum) entry.checksum->add(offset, piece);
  };
  Bytes bytes = buffer != nullptr ? buffer->read(*source, entry.offset, entry.length, observe)
                                  : source->read(entry.offset, entry.length);
  if (buffer == nullptr) observe(entry.offset, bytes.span);
  if (entry.checksum && entry.checksum->size() == entry.length) entry.checksum->verify(*source);
  return {entry.dtype, entry.shape, entry.strides, std::move(bytes)};
}

TensorView TensorFile::corner(const TensorEntry& matrix, std::int64_t rows,
                              std::int64_t columns) const {
  TensorEntry top = matrix;
  top.shape[0] = rows = std::min(rows, matrix.shape[0]);
  if (top.blocks) return decode_blocks(*this, top).corner(rows, columns);
  columns = std::min(columns, matrix.shape[1]);
  const std::int64_t last = (rows - 1) * top.strides[0] + (columns - 1) * top.strides[1];
  const std::uint64_t length = rows == 0 || columns == 0 ? 0 : (last + 1) * size_of(top.dtype);
  return {top.dtype, {rows, columns}, top.strides, source->read(top.offset, length)};
}

void TensorFile::verify() const {
  for (const auto& [name, entry] : tensors) {
    if (entry.checksum) entry.checksum->verify(*source);
  }
}

void TensorFile::read_quantised(const TensorEntry& entry, std::int64_t first_row,
                                std::span<std::byte> rows) const {
  const Encoding encoding = *entry.blocks;
  const std::int64_t columns = entry.shape.back();
  const std::int64_t stored =
      columns / quant_layout_of(encoding).block * ggml_block_bytes(encoding);
  const std::int64_t quantised = row_bytes(encoding, columns);
  const std::int64_t count = std::ssize(rows) / quantised;
  const Bytes blocks = source->read(entry.offset + first_row * stored, count * stored);
  for (std::int64_t row = 0; row < count; ++row)
    repack_ggml_row(encoding, blocks.span.data() + row * stored, columns,
                    rows.data() + row * quantised);
}

std::string_view TensorFile::text(std::string_view key) const {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::string_view() : found->second;
}

std::optional<double> TensorFile::number(std::string_view key) const {
  if (!metadata.contains(key)) return std::nullopt;
  const std::optional<double> value = parse_real(text(key));
  if (!value) fail_damaged(*source, "its {} is {}, not a number", key, quote(text(key)));
  return value;
}

TensorFile open_tensor_file(std::shared_ptr<const ByteSource> source) {
  const Bytes bytes = source->read(0, std::min(source->size(), kHeadBytes));
  const std::string_view head = bytes.text();
  if (head.empty()) {
    fail(ErrorCode::BadFormat, "{} is empty. Download or copy it again.", source->name());
  }
  if (head.size() < kShortestHead) {
    fail(ErrorCode::BadFormat,
         "{} is truncated, or is no file of tensors: it ends after byte {}. "
         "Download or copy it again.",
         source->name(), head.size());
  }
  // This comes first because a header's length can spell the start of another format.
  if (is_safetensors(head)) return read_safetensors(std::move(source));
  if (is_zip(head)) return read_pth(std::move(source));
  if (head.starts_with("GGUF")) return read_gguf(std::move(source));
  if (head.starts_with("fmgg")) return read_rwkv_cpp(std::move(source));
  refuse(source->name(), head);
}

}  // namespace godwit
