#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.hpp"
#include "formats/placement.hpp"

namespace godwit {

/// Finds the members of a ZIP or ZIP64 archive in place, without unpacking them.
class ZipArchive {
 public:
  /// Reads the directory. The source must outlive the archive.
  explicit ZipArchive(const ByteSource& source);
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;
  ~ZipArchive();

  [[nodiscard]] std::vector<std::string> names() const;

  /// Where a member's bytes lie, checked to be within the source; empty if there is no such member.
  /// Throws Unsupported if it is compressed or encrypted.
  std::optional<Extent> locate(const std::string& name);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace godwit
