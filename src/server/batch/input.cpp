#include "server/batch/input.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "formats/own_file.hpp"
#include "text/unicode.hpp"

namespace godwit::server::batch {
namespace {

const openai::Endpoint& find_endpoint(const Field& url) {
  std::string known;
  for (const openai::Endpoint& endpoint : openai::kEndpoints) {
    if (url.is_string() && url.string() == endpoint.path) return endpoint;
    known += fmt::format("{}{}", known.empty() ? "one of " : ", ", endpoint.path);
  }
  url.expected(known);
}

}  // namespace

std::vector<Line> split_lines(std::string_view text) {
  std::vector<Line> lines;
  for (std::int64_t number = 1; !text.empty(); ++number) {
    const auto end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
    const std::string_view line(text.begin(), end);
    if (!trim_start(line).empty()) lines.push_back({number, line});
    text.remove_prefix(line.size());
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

Input::Input(const ByteSource& source, int json_depth)
    : name_(source.name()),
      json_depth_(json_depth + 1),
      text_(decode_text_file(source.read_all().text())) {
  for (const Line& line : split_lines(text_)) {
    Entry& entry = entries_.emplace_back(Entry{line});
    try {
      check(entry);
    } catch (const http::Refusal& refusal) {
      entry.fault = refusal;
    }
  }
  if (entries_.empty()) fail(ErrorCode::InvalidArgument, "{} holds no request.", name_);
}

void Input::check(Entry& entry) {
  const Document document = parse(entry);
  const Field line = document.root();
  entry.custom_id = line["custom_id"].string();
  if (const auto [first, added] = by_id_.try_emplace(*entry.custom_id, entries_.size() - 1);
      !added) {
    line["custom_id"].refuse(fmt::format("{} is that of line {} too", quote(*entry.custom_id),
                                         entries_[first->second].line.number),
                             "duplicate_custom_id");
  }
  line.allow_only({"custom_id", "method", "url", "body"});
  if (const Field method = line["method"]) std::ignore = method.one_of({"POST", "post"});
  entry.endpoint = &find_endpoint(line["url"]);
  const Field body = line["body"];
  if (!body.is_object()) body.expected("an object");
  const std::string request = entry.endpoint->path + dump(body.json());
  entry.digest = digest_of(std::as_bytes(std::span(request)));
}

std::optional<std::size_t> Input::find(const std::string& custom_id) const {
  const auto found = by_id_.find(custom_id);
  return found == by_id_.end() ? std::nullopt : std::optional(found->second);
}

Document Input::parse(const Entry& entry) const {
  if (entry.fault) throw http::Refusal(*entry.fault);
  return {entry.line.text, json_depth_, "the line"};
}

}  // namespace godwit::server::batch
