#include "base/real.hpp"

#include <charconv>
#include <cmath>
#include <sstream>

namespace godwit {

std::optional<double> parse_real(std::string_view text) {
  double value = 0;
#ifdef __cpp_lib_to_chars
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole = error == std::errc{} && end == text.data() + text.size();
#else  // libc++ reads only integers that way.
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  const bool whole = stream >> std::noskipws >> value && stream.eof();
#endif
  if (!whole || !std::isfinite(value)) return std::nullopt;
  return value;
}

}  // namespace godwit
