#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace godwit {

/// Writes a file under a temporary name and renames it on commit(), so that the destination holds
/// either its old content or all of the new. Destroying it uncommitted removes the temporary file.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& destination);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  struct Open;

  std::filesystem::path destination_;
  std::unique_ptr<Open> open_;
};

}  // namespace godwit
