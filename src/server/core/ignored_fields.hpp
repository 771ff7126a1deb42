#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace godwit::server {

/// The fields of one request that were passed over.
class IgnoredFields {
 public:
  static constexpr const char* kHeader = "X-Ignored-Fields";

  /// Returns whether it was noted. It is not if it is the same member of a list's further
  /// item, or after very many.
  bool add(const std::string& path);

  /// The first paths, percent-encoded and with commas between them. Empty if there are none.
  [[nodiscard]] std::string header() const;
  /// A sentence about each field that this process has not yet spoken of, up to a limit.
  [[nodiscard]] std::vector<std::string> take_notices() const;

 private:
  std::map<std::string, std::string> paths_;  ///< By their form: a member's has no indices.
};

/// The known name of which `name` is likely a misspelling.
std::optional<std::string_view> near_miss(std::string_view name,
                                          std::span<const std::string_view> known);

}  // namespace godwit::server
