#include "server/ai00/text_chunks.hpp"

#include <algorithm>
#include <vector>

#include "text/unicode.hpp"

namespace godwit::server::ai00 {
namespace {

using Marks = std::initializer_list<std::string_view>;

/// The end of the last mark that ends by `limit`, ignoring its trailing white space.
std::size_t last_boundary(std::string_view text, std::size_t limit, Marks marks) {
  std::size_t best = 0;
  for (const std::string_view mark : marks) {
    const std::size_t visible = trim_end(mark).size();
    const std::size_t at = limit < visible ? text.npos : text.rfind(mark, limit - visible);
    if (at != text.npos) best = std::max(best, at + visible);
  }
  return best;
}

std::size_t chunk_end(std::string_view text, std::size_t most_bytes,
                      const std::function<bool(std::string_view)>& fits) {
  const auto fits_to = [&](std::size_t end) { return fits(trim_end(text.substr(0, end))); };
  if (text.size() <= most_bytes && fits_to(text.size())) return text.size();

  std::vector<std::size_t> ends;  // Where each character ends.
  for (std::size_t end = 1; end <= text.size() && (end <= most_bytes || ends.empty()); ++end) {
    if (end == text.size() || (text[end] & 0xC0) != 0x80) ends.push_back(end);
  }
  const std::size_t longest =
      *std::prev(std::partition_point(ends.begin() + 1, ends.end(), fits_to));
  for (const Marks marks : {Marks{"\n\n", "\r\n\r\n"}, Marks{"\n"},
                            Marks{". ", "! ", "? ", "。", "！", "？"}, Marks{" ", "\t", "，"}}) {
    // A shorter text can have more tokens.
    if (const std::size_t end = last_boundary(text, longest, marks); end > 0 && fits_to(end))
      return end;
  }
  return longest;
}

}  // namespace

std::string_view take_chunk(std::string_view& text, std::size_t most_bytes,
                            const std::function<bool(std::string_view)>& fits) {
  text = trim_start(text);
  const std::string_view chunk =
      text.substr(0, text.empty() ? 0 : chunk_end(text, most_bytes, fits));
  text.remove_prefix(chunk.size());
  return trim_end(chunk);
}

}  // namespace godwit::server::ai00
