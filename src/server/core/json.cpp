#include "server/core/json.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/quote.hpp"
#include "server/http/message.hpp"

namespace godwit::server {
namespace {

std::string describe(const Json& value) {
  if (value.is_string()) return quote(value.get_ref<const std::string&>());
  if (value.is_array()) return "an array";
  return value.is_object() ? "an object" : value.dump();
}

bool is_within(const Json& value, double least, double most) {
  return value.is_number() && value.get<double>() >= least && value.get<double>() <= most;
}

bool is_integer(const Json& value, int least, int most) {
  return is_within(value, least, most) && std::trunc(value.get<double>()) == value.get<double>();
}

/// A bound equal to `none` is only the limit of the type, and is not shown.
template <class T>
std::string describe_range(std::string_view kind, T least, T most, T none) {
  if (most != none) return fmt::format("{} from {} to {}", kind, least, most);
  if (least <= -none) return fmt::format("{} that fits in 32 bits", kind);
  return fmt::format("{} of {} or more that fits in 32 bits", kind, least);
}

}  // namespace

Names operator+(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Field::Field(const Json* value, std::string path, IgnoredFields* ignored)
    : value_(value != nullptr && !value->is_null() ? value : nullptr),
      path_(std::move(path)),
      ignored_(ignored) {}

bool Field::is_string() const { return value_ != nullptr && value_->is_string(); }
bool Field::is_boolean() const { return value_ != nullptr && value_->is_boolean(); }
bool Field::is_number() const { return value_ != nullptr && value_->is_number(); }
bool Field::is_array() const { return value_ != nullptr && value_->is_array(); }
bool Field::is_object() const { return value_ != nullptr && value_->is_object(); }

bool Field::empty() const {
  return value_ == nullptr || (is_string() ? string().empty() : value_->empty());
}

Field Field::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
  return {has(key) ? &*value_->find(std::string(key)) : nullptr, std::move(path), ignored_};
}

Field Field::either(std::string_view key, std::string_view alias) const {
  Field first = (*this)[key];
  Field second = (*this)[alias];
  if (first && second) second.refuse(fmt::format("is another name for {}. Give only one", key));
  return second ? second : first;
}

bool Field::has(std::string_view key) const {
  if (value_ == nullptr) return false;
  if (!is_object()) expected("an object");
  return value_->contains(std::string(key));
}

Field Field::any_of(const Names& keys) const {
  Field first = (*this)[keys.front()];
  for (const std::string_view key : std::span(keys).subspan(1)) {
    Field other = (*this)[key];
    if (!first && other) {
      first = std::move(other);
    } else if (other && other.json() != first.json()) {
      other.refuse(fmt::format("is another name for {}, but has another value", first.path_),
                   "invalid_value");
    }
  }
  return first;
}

void Field::check_names(const Names& known) const {
  for (const auto& [key, member] : members()) {
    if (!member || std::ranges::count(known, key) > 0 || !ignored_->add(member.path_)) continue;
    if (const auto meant = near_miss(key, known)) {
      member.refuse(fmt::format("is not a known field, but looks like a misspelling of {}", *meant),
                    "unknown_parameter");
    }
  }
}

void Field::pass_over_others(const Names& known) const {
  if (!is_object()) return;
  for (const auto& [key, member] : members()) {
    if (std::ranges::count(known, key) == 0) member.pass_over();
  }
}

void Field::pass_over() const {
  if (value_ != nullptr) ignored_->add(path_);
}

const std::string& Field::string() const {
  if (!is_string()) expected("a string");
  return value_->get_ref<const std::string&>();
}

bool Field::boolean() const {
  if (!is_boolean()) expected("true or false");
  return value_->get<bool>();
}

int Field::integer(int least, int most) const {
  if (value_ == nullptr || !is_integer(*value_, least, most))
    expected(describe_range("an integer", least, most, kMostInt));
  return value_->get<int>();
}

float Field::number(float least, float most) const {
  // The bounds are floats, so they are compared with the value rounded to a float.
  const bool fits = value_ != nullptr && is_within(*value_, -kMostFloat, kMostFloat);
  if (!fits || value_->get<float>() < least || value_->get<float>() > most)
    expected(describe_range("a number", least, most, kMostFloat));
  return value_->get<float>();
}

std::uint64_t Field::bits() const {
  if (is_number() && value_->is_number_integer()) return value_->get<std::uint64_t>();
  if (value_ == nullptr || !is_integer(*value_, -kMostInt, kMostInt))
    expected("an integer that fits in 64 bits");
  return static_cast<std::uint64_t>(value_->get<std::int64_t>());
}

std::size_t Field::one_of(std::initializer_list<std::string_view> words) const {
  const auto* found = is_string() ? std::ranges::find(words, string()) : words.end();
  if (found == words.end()) expected(fmt::format("\"{}\"", fmt::join(words, "\" or \"")));
  return static_cast<std::size_t>(found - words.begin());
}

std::vector<float> Field::floats() const {
  if (!is_array()) expected("an array of numbers");
  std::vector<float> values;
  values.reserve(value_->size());
  for (const Json& value : *value_) {
    const bool good = is_within(value, -kMostFloat, kMostFloat);
    values.push_back(good ? value.get<float>() : item(values.size()).number());
  }
  return values;
}

std::vector<std::int32_t> Field::tokens(int vocabulary) const {
  if (!is_array()) expected("an array of token ids");
  std::vector<std::int32_t> ids;
  ids.reserve(value_->size());
  for (const Json& value : *value_) {
    if (!is_integer(value, 0, vocabulary - 1)) {
      item(ids.size())
          .expected(fmt::format("an id of this model's own vocabulary, 0 to {}", vocabulary - 1));
    }
    ids.push_back(value.get<std::int32_t>());
  }
  return ids;
}

const Json& Field::json() const {
  if (value_ == nullptr) expected("a value");
  return *value_;
}

std::string Field::string_or(std::string_view otherwise) const {
  return value_ != nullptr ? string() : std::string(otherwise);
}

bool Field::boolean_or(bool otherwise) const { return value_ != nullptr ? boolean() : otherwise; }

int Field::integer_or(int otherwise, int least, int most) const {
  return value_ != nullptr ? integer(least, most) : otherwise;
}

float Field::number_or(float otherwise, float least, float most) const {
  return value_ != nullptr ? number(least, most) : otherwise;
}

Field Field::item(std::size_t index) const {
  const bool there = is_array() && index < value_->size();
  return {there ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", path_, index), ignored_};
}

std::vector<Field> Field::items() const {
  if (value_ == nullptr) return {};
  if (!is_array()) expected("an array");
  if (value_->size() > Document::kMostParts)
    refuse(fmt::format("has more than {} items", Document::kMostParts));
  std::vector<Field> fields;
  fields.reserve(value_->size());
  for (std::size_t i = 0; i < value_->size(); ++i) fields.push_back(item(i));
  return fields;
}

std::vector<Field> Field::list() const {
  return value_ == nullptr || is_array() ? items() : std::vector{*this};
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (value_ == nullptr) return {};
  if (!is_object()) expected("an object");
  constexpr std::size_t kMostShown = 64;
  std::vector<std::pair<std::string, Field>> fields;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    const std::string shown = key.empty() ? "\"\"" : key.substr(0, kMostShown);
    fields.emplace_back(key, Field(&value, path_.empty() ? shown : path_ + '.' + shown, ignored_));
  }
  return fields;
}

std::map<std::int32_t, float> Field::token_numbers(int vocabulary, float most) const {
  std::map<std::int32_t, float> numbers;
  for (const auto& [key, member] : members()) {
    std::int32_t id = -1;
    const char* end = std::from_chars(key.data(), key.data() + key.size(), id).ptr;
    if (end != key.data() + key.size() || id < 0 || id >= vocabulary) {
      refuse(fmt::format("has the key {}, but this model's token ids are 0 to {}", quote(key),
                         vocabulary - 1));
    }
    numbers[id] = member.number(-most, most);
  }
  return numbers;
}

void refuse_given(const Field& field, std::string_view why) {
  if (!field.empty()) field.refuse(fmt::format("is not supported{}", why), "unsupported_parameter");
}

void refuse_unless(const Field& field, std::string_view only) {
  if (field && field.string() != only) {
    field.refuse(fmt::format("is supported only as \"{}\", not as {}", only, quote(field.string())),
                 "unsupported_value");
  }
}

void Field::refuse(std::string_view complaint, std::string code) const {
  throw http::Refusal(400, fmt::format("{} {}.", path_.empty() ? "the body" : path_, complaint),
                      path_, std::move(code));
}

void Field::expected(std::string_view what) const {
  if (value_ == nullptr)
    refuse(fmt::format("is missing; it must be {}", what), "missing_required_parameter");
  refuse(fmt::format("must be {}, not {}", what, describe(*value_)), "invalid_value");
}

}  // namespace godwit::server
