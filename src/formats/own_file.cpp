#include "formats/own_file.hpp"

#include <charconv>

#include <xxhash.h>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "formats/placement.hpp"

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

struct Hashed {
  DType dtype;
  Shape shape;
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash{XXH3_createState(), XXH3_freeState};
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
    XXH3_state_t* hash = entry->second.hash.get();
    if (hash == nullptr) throw std::bad_alloc();
    XXH3_64bits_reset(hash);
    tensor.observe([hash](std::span<const std::byte> piece) {
      XXH3_64bits_update(hash, piece.data(), piece.size());
    });
  }
  const auto seal = [&](Metadata& entries) {
    std::string digests;
    for (const auto& [name, tensor] : hashed)
      digests += hexadecimal(XXH3_64bits_digest(tensor.hash.get()));
    entries[kDigestsKey] = digests;
    entries[kChecksumKey] = checksum_of(entries, hashed);
  };
  metadata[kFormatKey] = format.kind;
  metadata[kVersionKey] = std::to_string(format.version);
  seal(metadata);  // Only to give the header its length.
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
  // This comes before the checksum, which a newer version may define otherwise.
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

TensorView OwnFile::view(std::string_view name) const {
  TensorView view = file_.view(name);
  const Check& check = checks_.find(name)->second;
  const std::lock_guard lock(check.mutex);
  if (!check.passed && digest_of(view.bytes.span) != check.digest) {
    fail_damaged(*file_.source, "the tensor {} does not match its checksum", quote(name));
  }
  check.passed = true;
  return view;
}

}  // namespace godwit
