#include "formats/own_file.hpp"

#include <algorithm>
#include <charconv>

#include <xxhash.h>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "formats/placement.hpp"
#include "formats/read_buffer.hpp"

namespace godwit {
namespace {

constexpr const char* kFormatKey = "godwit.format";
constexpr const char* kVersionKey = "godwit.version";
constexpr const char* kDigestsKey = "godwit.digests";
constexpr const char* kChecksumKey = "godwit.checksum";
constexpr std::size_t kDigits = 16;

std::string hexadecimal(std::uint64_t hash) { return fmt::format("{:016x}", hash); }

/// Covers the tensors' data too, since the metadata holds their digests. Both maps are by name.
std::string checksum_of(const auto& metadata, const auto& tensors) {
  std::string text;
  for (const auto& [key, value] : metadata) {
    if (key != kChecksumKey) text += fmt::format("{1}{0}{2}{0}", '\0', key, value);
  }
  for (const auto& [name, tensor] : tensors)
    text += fmt::format("{1}{0}{2}{0}{3}{0}", '\0', name, name_of(tensor.dtype),
                        to_string(tensor.shape));
  return digest_of(std::as_bytes(std::span(text)));
}

/// digest_of() for bytes that come in pieces.
class Digester {
 public:
  Digester() {
    if (!state_) throw std::bad_alloc();
    XXH3_64bits_reset(state_.get());
  }

  void add(std::span<const std::byte> piece) {
    XXH3_64bits_update(state_.get(), piece.data(), piece.size());
  }
  [[nodiscard]] std::string digest() const { return hexadecimal(XXH3_64bits_digest(state_.get())); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

struct Hashed {
  DType dtype;
  Shape shape;
  Digester hash;
};

}  // namespace

std::string digest_of(std::span<const std::byte> bytes) {
  return hexadecimal(XXH3_64bits(bytes.data(), bytes.size()));
}

std::optional<std::string_view> own_kind(const TensorFile& file) {
  const auto found = file.metadata.find(kFormatKey);
  if (file.container != Container::Safetensors || found == file.metadata.end()) return std::nullopt;
  return found->second;
}

void write_own_file(const std::filesystem::path& path, const OwnFormat& format,
                    std::vector<StreamedTensor> tensors, Metadata metadata) {
  std::map<std::string, Hashed> hashed;
  for (StreamedTensor& tensor : tensors) {
    const auto entry = hashed.emplace(tensor.name, Hashed{tensor.dtype, tensor.shape}).first;
    tensor.observe(
        [&hash = entry->second.hash](std::span<const std::byte> piece) { hash.add(piece); });
  }
  const auto seal = [&](Metadata& entries) {
    std::string digests;
    for (const auto& [name, tensor] : hashed) digests += tensor.hash.digest();
    entries[kDigestsKey] = digests;
    entries[kChecksumKey] = checksum_of(entries, hashed);
  };
  metadata[kFormatKey] = format.kind;
  metadata[kVersionKey] = std::to_string(format.version);
  seal(metadata);  // A first pass, which only gives the header its final length.
  write_safetensors(path, tensors, std::move(metadata), seal);
}

OwnFile::OwnFile(TensorFile file, const OwnFormat& format) : file_(std::move(file)) {
  const ByteSource& source = *file_.source;
  if (const std::string& kind = metadata(kFormatKey); kind != format.kind) {
    fail(ErrorCode::BadFormat,
         "{} should be a {}, but is a Godwit file of the kind {}. Name a {} instead.",
         source.name(), format.kind, quote(kind), format.kind);
  }
  const std::string& text = metadata(kVersionKey);
  std::int64_t version = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, version).ptr != end || version < 1) {
    fail_damaged(source, "its version is {}", quote(text));
  }
  // Check the version before the checksum, which a newer version may define differently.
  if (version > format.version) {
    fail(ErrorCode::Unsupported,
         "{} is a saved {} of format version {}, and this Godwit reads up to version {}. "
         "Update Godwit.",
         source.name(), format.kind, version, format.version);
  }
  const std::string& digests = metadata(kDigestsKey);
  if (metadata(kChecksumKey) != checksum_of(file_.metadata, file_.tensors) ||
      digests.size() != kDigits * file_.tensors.size()) {
    fail_damaged(source, "its header does not match its checksum");
  }
  std::size_t next = 0;
  for (const auto& [name, entry] : file_.tensors)
    checks_[name].digest = digests.substr(kDigits * next++, kDigits);
}

const std::string& OwnFile::metadata(std::string_view key) const {
  const auto found = file_.metadata.find(key);
  if (found == file_.metadata.end()) fail_damaged(*file_.source, "its metadata lacks {}", key);
  return found->second;
}

void OwnFile::check(std::string_view name, const std::function<std::string()>& compute) const {
  const Check& check = checks_.find(name)->second;
  const std::lock_guard lock(check.mutex);
  if (!check.passed && compute() != check.digest)
    fail_damaged(*file_.source, "the tensor {} does not match its checksum", quote(name));
  check.passed = true;
}

TensorView OwnFile::view(std::string_view name, ReadBuffer* buffer) const {
  TensorView view = file_.view(name, buffer);
  check(name, [&] { return digest_of(view.bytes.span); });
  return view;
}

void OwnFile::read(std::string_view name, std::uint64_t first, std::span<std::byte> out) const {
  const TensorEntry& entry = file_.tensors.find(name)->second;
  check(name, [&] {
    Digester hash;
    std::vector<std::byte> piece;
    for (std::uint64_t done = 0; done < entry.length; done += piece.size()) {
      piece.resize(std::min(ReadBuffer::kPieceBytes, entry.length - done));
      file_.source->read_into(entry.offset + done, piece);
      hash.add(piece);
    }
    return hash.digest();
  });
  file_.source->read_into(entry.offset + first, out);
}

}  // namespace godwit
