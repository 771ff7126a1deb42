#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace godwit {

/// Writes a file under a temporary name and renames it on commit(), so that the destination holds
/// either its old content or all of the new. Destroying it uncommitted removes the temporary file.
/// Where the file system allows, the temporary file is anonymous, so a killed process leaves
/// nothing behind.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& destination);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  /// Replaces bytes that have been written. The destination may not be a pipe.
  void rewrite(std::uint64_t offset, std::span<const std::byte> bytes);
  void commit();

 private:
  struct Open;

  std::filesystem::path destination_;
  std::unique_ptr<Open> open_;
};

}  // namespace godwit
