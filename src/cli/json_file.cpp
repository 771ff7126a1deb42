#include "cli/json_file.hpp"

#include "base/error.hpp"
#include "text/text_file.hpp"

namespace godwit::cli {

nlohmann::json read_json(const ByteSource& source, const char* remedy) {
  try {
    return nlohmann::json::parse(read_text(source));
  } catch (const nlohmann::json::exception& error) {
    // Strip the library's error number, and its quotation of the input, which can be any length.
    const std::string_view what = error.what();
    const std::string_view cause = what.substr(what.find("] ") + 2);
    fail(ErrorCode::BadFormat, "{} is not JSON: {}. {}", source.name(),
         cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 200)), remedy);
  }
}

}  // namespace godwit::cli
