#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/error.hpp"

namespace godwit {

/// Owns an open file: a POSIX descriptor or a Windows handle. For use inside base/ only. After a
/// call has failed, last_error_text() gives the cause.
class Descriptor {
 public:
  enum class Mode {
    Read,
    Write,   ///< To what exists already, such as a pipe or a device.
    Append,  ///< Creates the file if need be.
    Lock,    ///< Creates the file if need be.
  };

  struct Status {
    bool folder = false;
    bool regular = false;
    bool deleted = false;
    std::uint64_t size = 0;
    std::uint64_t modified = 0;  ///< In the system's own unit.
  };

  /// Others may still read, write, rename and delete the file.
  static Descriptor open(const std::filesystem::path& path, Mode mode);
  static Descriptor standard_input();
  /// A new file that is to replace `destination`, with the permissions of that. Where the file
  /// system allows, it vanishes with this process, however that ends.
  static Descriptor create_temporary(const std::filesystem::path& name,
                                     const std::filesystem::path& destination);

  Descriptor(Descriptor&& other) noexcept
      : handle_(std::exchange(other.handle_, -1)), transient_(other.transient_) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  [[nodiscard]] bool valid() const { return handle_ != -1; }
  [[nodiscard]] std::optional<Status> status() const;

  /// Reads from `offset`, or else from the current position. Returns 0 at the end, and -1 on
  /// failure.
  [[nodiscard]] std::int64_t read(std::span<std::byte> out,
                                  std::optional<std::uint64_t> offset = {}) const;
  /// Writes all of the bytes.
  [[nodiscard]] bool write(std::span<const std::byte> bytes) const;
  /// As write(), for a file opened to append.
  [[nodiscard]] bool append(std::span<const std::byte> bytes) const;
  /// Moves to `offset`, or else to the end. Fails for a pipe or a terminal.
  [[nodiscard]] bool seek(std::optional<std::uint64_t> offset) const;
  [[nodiscard]] bool clear() const;
  [[nodiscard]] bool sync() const;
  /// False only if someone else holds the lock of this file, which is at `path`.
  [[nodiscard]] bool try_lock(const std::filesystem::path& path) const;
  /// Renames a file of create_temporary(), durably. It may close the file.
  [[nodiscard]] bool replace(const std::filesystem::path& name,
                             const std::filesystem::path& destination);

 private:
  explicit Descriptor(std::intptr_t handle, bool transient = false)
      : handle_(handle), transient_(transient) {}

  std::intptr_t handle_;
  bool transient_;  ///< Whether the file vanishes when it is closed.
};

/// Why this thread's last call to the system failed.
std::string last_error_text();
/// Whether that was for a missing file or folder.
bool last_error_is_not_found();

[[noreturn]] inline void fail_to_write(const std::filesystem::path& path) {
  const std::string cause = last_error_text();
  fail(ErrorCode::Io, "cannot write {}: {}", path.string(), cause);
}

}  // namespace godwit
