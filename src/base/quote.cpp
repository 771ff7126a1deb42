#include "base/quote.hpp"

#include <fmt/core.h>

namespace godwit {

std::string quote(std::string_view text) {
  constexpr std::size_t kLimit = 80;
  std::string result = "\"";
  for (const char c : text.substr(0, kLimit)) {
    if (c >= ' ' && c <= '~') {
      result += c;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return result + (text.size() > kLimit ? "...\"" : "\"");
}

}  // namespace godwit
