#include <sstream>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "text/vocabulary_file.hpp"

namespace godwit {
namespace {

using Json = nlohmann::json;
using Event = Json::parse_event_t;

/// Takes each entry as the parser passes it, while the line that it is on is still known.
class Reader {
 public:
  explicit Reader(VocabularyFile& file) : file_(file), input_(std::string(file.text)) {}

  void read() {
    try {
      const Json emptied = Json::parse(input_, [this](int depth, Event event, const Json& value) {
        return depth == 0 || visit(depth, event, value);
      });
    } catch (const Json::exception&) {
      file_.fail_at(position(), input_.rdbuf()->in_avail() > 0
                                    ? "this is not valid JSON in UTF-8"
                                    : "the JSON is truncated or ends badly");
    }
  }

 private:
  /// Returns whether the parser should keep the value.
  bool visit(int depth, Event event, const Json& value) {
    if (event == Event::key) {
      token_ = file_.parse_id(position(), value.get_ref<const std::string&>());
    } else if (depth == 1 && value.is_string()) {
      file_.vocabulary.add(token_, value.get_ref<const std::string&>());
    } else if (depth == 1 && event == Event::array_start) {
      bytes_.clear();
      return true;
    } else if (depth == 2 && value.is_number_unsigned() && value.get<std::uint64_t>() < 256) {
      bytes_ += static_cast<char>(value.get<int>());
    } else if (depth == 1 && event == Event::array_end) {
      file_.vocabulary.add(token_, bytes_);
    } else {
      file_.fail_at(position(),
                    fmt::format("the token {} is neither a string nor an array of bytes", token_));
    }
    return event == Event::key;
  }

  /// Of the last byte that the parser took.
  std::size_t position() {
    const std::streamoff next = input_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    return static_cast<std::size_t>(next - 1);
  }

  VocabularyFile& file_;
  std::istringstream input_;
  TokenId token_ = 0;
  std::string bytes_;
};

}  // namespace

void parse_json_vocabulary(VocabularyFile& file) { Reader(file).read(); }

}  // namespace godwit
