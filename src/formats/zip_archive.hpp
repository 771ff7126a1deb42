#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.hpp"
#include "formats/placement.hpp"

namespace godwit {

struct ZipMember {
  Extent extent;          ///< Checked to be within the source.
  std::uint32_t crc = 0;  ///< As the directory gives it.
};

/// Finds the members of a ZIP or ZIP64 archive in place, without unpacking them.
class ZipArchive {
 public:
  /// Reads the directory. The source must outlive the archive.
  explicit ZipArchive(const ByteSource& source);
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;
  ~ZipArchive();

  [[nodiscard]] std::vector<std::string> names() const;

  /// Empty if there is no such member. Throws Unsupported if it is compressed or encrypted.
  std::optional<ZipMember> locate(const std::string& name);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace godwit
