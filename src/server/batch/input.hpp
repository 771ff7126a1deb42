#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/byte_source.hpp"
#include "server/http/message.hpp"
#include "server/openai/call.hpp"

namespace godwit::server::batch {

struct Line {
  std::int64_t number = 0;  ///< From 1, as an editor counts.
  std::string_view text;    ///< Without its ending.
};

/// Those that are not blank. A line ends with LF, CR LF or CR, none of which a JSON string holds.
std::vector<Line> split_lines(std::string_view text);

struct Entry {
  Line line;
  std::optional<std::string> custom_id;
  /// Of the URL and the body, however they are spaced. It tells whether an answer is this one's.
  std::string digest;
  const openai::Endpoint* endpoint = nullptr;
  std::optional<http::Refusal> fault;  ///< Of the line itself; its body is judged when it is run.
};

/// A file of requests in OpenAI's batch format. A bad line spoils no other.
class Input {
 public:
  /// Throws if there is no line at all.
  Input(const ByteSource& source, int json_depth);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// The index of the first entry with that id.
  [[nodiscard]] std::optional<std::size_t> find(const std::string& custom_id) const;
  /// Throws the entry's fault, if it has one.
  [[nodiscard]] Document parse(const Entry& entry) const;

 private:
  void check(Entry& entry);

  std::string name_;
  int json_depth_;
  std::string text_;  ///< A copy, since the file may be edited during a long run.
  std::vector<Entry> entries_;
  std::unordered_map<std::string, std::size_t> by_id_;
};

}  // namespace godwit::server::batch
