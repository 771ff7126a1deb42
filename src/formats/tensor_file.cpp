#include "formats/tensor_file.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "formats/pth.hpp"
#include "formats/safetensors.hpp"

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

bool is_html(std::string_view head) {
  std::string lower(head);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower.find("<!doctype html") != std::string::npos ||
         lower.find("<html") != std::string::npos;
}

/// Says what a file that is in no accepted format appears to be.
[[noreturn]] void refuse(const std::string& name, std::string_view head) {
  if (head.starts_with("GGUF") || head.starts_with("fmgg")) {
    fail(ErrorCode::Unsupported,
         "{} is {} file, which this version of Godwit does not read. "
         "Use the .pth checkpoint that it was converted from.",
         name, head.starts_with("GGUF") ? "a GGUF" : "an rwkv.cpp");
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
       "Give a PyTorch checkpoint (.pth) or a safetensors file (.st, .safetensors).",
       name, quote(head.substr(0, 16)));
}

}  // namespace

std::string_view name_of(Container container) {
  switch (container) {
    case Container::Pth: return "pth";
    case Container::Safetensors: return "safetensors";
  }
  return "";
}

TensorView TensorFile::view(std::string_view name) const {
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    fail(ErrorCode::BadFormat,
         "{} has no tensor {}. Check that it is the right file, and complete.", source->name(),
         quote(name));
  }
  const TensorEntry& entry = found->second;
  return {entry.dtype, entry.shape, entry.strides, source->read(entry.offset, entry.length)};
}

TensorFile open_tensor_file(std::shared_ptr<const ByteSource> source) {
  const Bytes bytes = source->read(0, std::min(source->size(), kHeadBytes));
  const std::string_view head = bytes.text();
  if (head.empty()) {
    fail(ErrorCode::BadFormat, "{} is empty. Download or copy it again.", source->name());
  }
  if (head.size() < kShortestHead) {
    fail(ErrorCode::BadFormat,
         "{} is truncated, or is no .pth or safetensors file: it ends after byte {}. "
         "Download or copy it again.",
         source->name(), head.size());
  }
  // This comes first because a header's length can spell the start of another format.
  if (is_safetensors(head)) return read_safetensors(std::move(source));
  if (is_zip(head)) return read_pth(std::move(source));
  refuse(source->name(), head);
}

}  // namespace godwit
