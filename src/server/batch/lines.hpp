#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/byte_source.hpp"

namespace godwit::server::batch {

struct Line {
  std::int64_t number = 0;  ///< From 1, as an editor counts.
  std::uint64_t offset = 0;
  std::string_view text;  ///< Without its ending. It lasts until the visit returns.
};

/// Visits the lines that are not blank, holding only a block or a line in
/// memory. A line ends with LF, CR LF or CR, none of which can occur in a JSON string.
void visit_lines(const ByteSource& source, const std::function<void(const Line&)>& visit,
                 std::uint64_t block = 1 << 16);

}  // namespace godwit::server::batch
