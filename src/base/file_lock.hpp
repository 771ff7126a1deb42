#pragma once

#include <filesystem>
#include <memory>

namespace godwit {

class Descriptor;

/// An advisory lock on a file, exclusive among processes and threads. It is released when this
/// object or its process ends. On a file system without locks it excludes nobody.
class FileLock {
 public:
  explicit FileLock(std::filesystem::path path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// Creates the file if need be. False if someone else holds the lock; never waits.
  [[nodiscard]] bool try_lock();

 private:
  std::filesystem::path path_;
  std::unique_ptr<Descriptor> held_;
};

}  // namespace godwit
