#include "server/batch/lines.hpp"

#include <algorithm>

#include "text/unicode.hpp"

namespace godwit::server::batch {

void visit_lines(const ByteSource& source, const std::function<void(const Line&)>& visit,
                 std::uint64_t block) {
  std::int64_t number = 1;
  std::uint64_t start = 0;
  for (std::uint64_t wanted = block; start < source.size();) {
    const Bytes bytes = source.read(start, std::min(wanted, source.size() - start));
    const bool is_last = start + bytes.span.size() == source.size();
    std::string_view rest = bytes.text();
    while (!rest.empty()) {
      const auto end = std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; });
      const std::string_view text(rest.begin(), end);
      const std::string_view ending = rest.substr(text.size(), 2);
      if (ending.size() < 2 && !is_last) break;  // The line, or its CR LF, may go on.
      if (!trim_start(text).empty()) visit({number, start, text});
      const std::size_t taken = std::min(text.size() + (ending == "\r\n" ? 2 : 1), rest.size());
      rest.remove_prefix(taken);
      start += taken;
      ++number;
    }
    wanted = block + 2 * rest.size();
  }
}

}  // namespace godwit::server::batch
