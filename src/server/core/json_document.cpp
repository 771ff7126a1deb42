#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/quote.hpp"
#include "godwit/error.hpp"
#include "server/core/json.hpp"
#include "server/http/message.hpp"
#include "text/text_file.hpp"

namespace godwit::server {
namespace {

/// Empties a value without allocating. nlohmann's destructor allocates a stack of the children,
/// which would end the process when memory has run out. Builder's depth limit bounds the recursion.
void take_apart(Json& value) noexcept {
  if (auto* items = value.get_ptr<Json::array_t*>()) {
    for (Json& item : *items) take_apart(item);
    items->clear();
  } else if (auto* members = value.get_ptr<Json::object_t*>()) {
    for (auto& member : *members) take_apart(member.second);
    members->clear();
  }
}

/// Builds a value within limits on size and depth. nlohmann's own builder has no limits, and takes
/// quadratic time in the number of members of an ordered object.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Builder(std::int64_t most_depth, std::string_view name) : most_depth_(most_depth), name_(name) {}
  ~Builder() override {
    take_apart(root_);
    take_apart(latest_);
    for (Level& level : levels_) std::ranges::for_each(level.values, take_apart);
  }

  [[noreturn]] void refuse(std::string_view complaint) const {
    throw http::Refusal(400, fmt::format("{} {}", name_, complaint), {}, "invalid_json");
  }

  std::shared_ptr<const Json> take() {
    return {new Json(std::move(root_)), [](Json* value) {
              take_apart(*value);
              delete value;
            }};
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }

  bool string(string_t& value) override {
    count_part();
    return add(std::move(value));
  }

  bool key(string_t& name) override {
    count_part();
    levels_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() override { return close(std::move(levels_.back().values)); }

  bool end_object() override {
    Level& level = levels_.back();
    std::vector<std::string_view> sorted(level.keys.begin(), level.keys.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
      refuse(fmt::format("has the key {} twice in one object.", quote(*twice)));
    Json::object_t object;
    object.reserve(level.keys.size());
    for (std::size_t i = 0; i < level.keys.size(); ++i)
      object.emplace_back(std::move(level.keys[i]), std::move(level.values[i]));
    return close(std::move(object));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    // Drop the library's error number, and its quotation of the input, which can be of any length.
    constexpr std::size_t kMostShown = 200;
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find(' ') + 1);
    reason = reason.substr(0, std::min(reason.find("; last read"), kMostShown));
    refuse(fmt::format("is not valid JSON: {}.", reason));
  }

 private:
  struct Level {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  void count_part() {
    if (++parts_ > Document::kMostParts)
      refuse(fmt::format("has more than {} strings, arrays and objects.", Document::kMostParts));
  }

  bool open() {
    count_part();
    if (std::ssize(levels_) >= most_depth_)
      refuse(fmt::format("is nested more than {} deep (--max-json-depth).", most_depth_));
    levels_.emplace_back();
    return true;
  }

  bool close(Json whole) {
    levels_.pop_back();
    return add(std::move(whole));
  }

  bool add(Json value) {
    latest_ = std::move(value);
    if (++values_ > Document::kMostValues)
      refuse(fmt::format("has more than {} values.", Document::kMostValues));
    (levels_.empty() ? root_ : levels_.back().values.emplace_back()) = std::move(latest_);
    return true;
  }

  std::int64_t most_depth_;
  std::string_view name_;
  std::size_t parts_ = 0, values_ = 0;
  std::vector<Level> levels_;
  Json root_;
  Json latest_;  ///< A value that is being moved into its container.
};

}  // namespace

Document::Document(std::string_view text, std::int64_t most_depth, std::string_view name) {
  Builder builder(most_depth, name);
  if (text.empty()) builder.refuse("is empty. Send a JSON object.");
  // Windows PowerShell saves files as UTF-16.
  const Bytes given{std::as_bytes(std::span(text)), nullptr};
  Bytes decoded;
  try {
    decoded = as_utf8(memory_source(std::string(name), given))->read_all();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) throw;
    builder.refuse("is damaged UTF-16.");
  }
  Json::sax_parse(decoded.text(), &builder);
  value_ = builder.take();
  if (!value_->is_object())
    builder.refuse(
        fmt::format("must be a JSON object, but is of the type {}.", value_->type_name()));
}

Field Document::root() const { return {value_.get(), "", ignored_.get()}; }

}  // namespace godwit::server
