#include "server/batch/input.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "formats/own_file.hpp"
#include "server/batch/lines.hpp"
#include "text/text_file.hpp"

namespace godwit::server::batch {
namespace {

const Endpoint& find_endpoint(const Dialect& dialect, const Field& url) {
  std::string known;
  for (const Endpoint& endpoint : dialect.endpoints) {
    if (url.is_string() && (url.string() == endpoint.path || "/v1" + url.string() == endpoint.path))
      return endpoint;
    known += fmt::format("{}{}", known.empty() ? "one of " : ", ", endpoint.path);
  }
  url.expected(known);
}

std::size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

std::string id_in(const Document& line) { return line.root()["custom_id"].string(); }

}  // namespace

Input::Input(std::shared_ptr<const ByteSource> source, const Dialect& dialect, int json_depth)
    : source_(as_utf8(std::move(source))), dialect_(dialect), json_depth_(json_depth + 1) {
  const auto index = [&](const Line& line) {
    places_.push_back({line.number, line.offset, line.text.size(), hash_of(line.text)});
    try {
      ids_.emplace_back(hash_of(id_in({line.text, json_depth_})), size() - 1);
    } catch (const http::Refusal&) {  // NOLINT(bugprone-empty-catch): entry() reports it.
    }
  };
  visit_lines(*source_, index);
  if (places_.empty()) fail(ErrorCode::InvalidArgument, "{} holds no request.", name());
  std::ranges::sort(ids_);
}

Entry Input::entry(std::size_t index) const {
  Entry entry{places_[index].line};
  try {
    check(index, entry);
  } catch (const http::Refusal& refusal) {
    entry.fault = refusal;
  }
  return entry;
}

void Input::check(std::size_t index, Entry& entry) const {
  const Document document = parse(index);
  const Field line = document.root();
  const std::string& id = entry.custom_id.emplace(id_in(document));
  if (const std::size_t first = find(id, index).value_or(index); first != index) {
    line["custom_id"].refuse(
        fmt::format("{} is that of line {} too", quote(id), places_[first].line),
        "duplicate_custom_id");
  }
  line.check_names({"custom_id", "method", "url", "body"});
  if (const Field method = line["method"]) std::ignore = method.one_of({"POST", "post"});
  entry.endpoint = &find_endpoint(dialect_, line["url"]);
  const Field body = line["body"];
  if (!body.is_object()) body.expected("an object");
  const std::string request = entry.endpoint->path + JsonText::of(body.json()).text();
  entry.digest = digest_of(std::as_bytes(std::span(request)));
  entry.document = document;
}

std::optional<std::size_t> Input::find(const std::string& id, std::size_t owner) const {
  const auto alike =
      std::ranges::equal_range(ids_, hash_of(id), {}, [](const auto& each) { return each.first; });
  for (const auto& [hash, index] : alike) {
    if (index == owner || id_in(parse(index)) == id) return index;
  }
  return std::nullopt;
}

Document Input::parse(std::size_t index) const {
  const Place& place = places_[index];
  const Bytes bytes = source_->read(place.offset, place.length);
  if (hash_of(bytes.text()) != place.hash)
    fail(ErrorCode::Io, "{} was changed while in use. Run this again.", name());
  return {bytes.text(), json_depth_, "the line"};
}

}  // namespace godwit::server::batch
