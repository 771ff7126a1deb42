#include "text/compact_json.hpp"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

namespace godwit {
namespace {

class CompactBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  CompactJson take() { return std::move(open_.front().parts.front()); }

  bool null() override { return add("null"); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(std::to_string(value)); }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return add(nlohmann::json(value).dump());
  }
  bool string(string_t& value) override { return add(json_string(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open("{"); }
  bool start_array(std::size_t /*size*/) override { return open("["); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    key_ = json_string(name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr std::size_t kMostDepth = 128;

  bool add(std::string text) {
    open_.back().parts.push_back({std::exchange(key_, {}), std::move(text)});
    return true;
  }

  bool open(const char* bracket) {
    open_.push_back({std::exchange(key_, {}), bracket});
    return open_.size() <= kMostDepth + 1;
  }

  bool close() {
    CompactJson whole = std::move(open_.back());
    open_.pop_back();
    open_.back().parts.push_back(std::move(whole));
    return true;
  }

  std::vector<CompactJson> open_{1};  ///< The first holds the root.
  std::string key_;
};

void append_json(const CompactJson& value, std::string& out) {
  out += value.text;
  for (const CompactJson& part : value.parts) {
    if (&part != value.parts.data()) out += ',';
    if (value.is_object()) out.append(part.key).push_back(':');
    append_json(part, out);
  }
  if (value.is_object()) out += '}';
  if (value.text == "[") out += ']';
}

}  // namespace

std::optional<CompactJson> CompactJson::parse(std::string_view text) {
  CompactBuilder builder;
  if (!nlohmann::json::sax_parse(text, &builder)) return std::nullopt;
  return builder.take();
}

const CompactJson* CompactJson::find(std::string_view name) const {
  const auto found = std::ranges::find(parts, json_string(name), &CompactJson::key);
  return found == parts.end() ? nullptr : &*found;
}

std::string CompactJson::write() const {
  std::string out;
  append_json(*this, out);
  return out;
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string compact(std::string_view json) {
  const std::optional<CompactJson> value = CompactJson::parse(json);
  return value ? value->write() : std::string(json);
}

}  // namespace godwit
