#pragma once

#include <mutex>
#include <optional>

#include "formats/safetensors.hpp"

// What all of Godwit's own files share: they are safetensors whose metadata names their kind and
// version and holds their checksums. docs/formats.md defines them.

namespace godwit {

/// A kind of file, and the newest version of it that this program reads and writes.
struct OwnFormat {
  std::string_view kind;
  int version = 1;
};

/// XXH3 of 64 bits, as 16 hexadecimal digits.
std::string digest_of(std::span<const std::byte> bytes);

/// Nothing for a file that Godwit did not write.
std::optional<std::string_view> own_kind(const TensorFile& file);

void write_own_file(const std::filesystem::path& path, const OwnFormat& format,
                    std::vector<StreamedTensor> tensors, Metadata metadata);

/// Checks the header at once and each tensor when it is first used, so that opening is quick and
/// loading reads the file from the disk once. Safe to use from several threads.
class OwnFile {
 public:
  /// Refuses another kind, a newer version and a damaged header.
  OwnFile(TensorFile file, const OwnFormat& format);

  [[nodiscard]] const TensorFile& index() const { return file_; }
  /// Throws BadFormat if the key is missing.
  [[nodiscard]] const std::string& metadata(std::string_view key) const;
  /// Throws BadFormat if the tensor is missing or damaged.
  [[nodiscard]] TensorView view(std::string_view name, ReadBuffer* buffer = nullptr) const;
  /// The same for some of a tensor's bytes, from byte `first` on.
  void read(std::string_view name, std::uint64_t first, std::span<std::byte> out) const;

 private:
  /// Compares the digest that `compute` gives, unless the tensor has passed already.
  void check(std::string_view name, const std::function<std::string()>& compute) const;

  struct Check {
    std::string digest;
    mutable std::mutex mutex;
    mutable bool passed = false;
  };

  TensorFile file_;
  std::map<std::string, Check, std::less<>> checks_;
};

}  // namespace godwit
