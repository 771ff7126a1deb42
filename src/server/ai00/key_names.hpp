#pragma once

#include <span>
#include <string>
#include <string_view>

namespace godwit::server::ai00 {

struct NearestKey {
  std::string path;
  bool close = false;  ///< Whether it is likely to be what was meant.
};

/// The key that `name`, found in the table `table`, comes closest to. It may be in another table.
/// Paths are dotted, and `table` is empty or ends in a dot.
NearestKey nearest_key(std::string_view table, std::string_view name,
                       std::span<const std::string> paths);

}  // namespace godwit::server::ai00
