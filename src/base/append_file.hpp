#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

namespace godwit {

class Descriptor;

/// A file that grows at its end, created if missing. Nothing is buffered, so what was appended
/// outlives a killed process.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path path);
  AppendFile(const AppendFile&) = delete;
  AppendFile& operator=(const AppendFile&) = delete;
  ~AppendFile();

  void append(std::string_view bytes);
  void clear();
  /// Returns once the content is on the disk.
  void sync();

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::unique_ptr<Descriptor> file_;
};

}  // namespace godwit
