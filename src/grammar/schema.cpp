#include "grammar/schema.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "base/quote.hpp"
#include "base/url.hpp"
#include "grammar/json_formats.hpp"
#include "grammar/regex.hpp"
#include "grammar/schema_text.hpp"

namespace godwit::grammar {
namespace {

using Json = nlohmann::ordered_json;

bool is_annotation(std::string_view keyword) {
  static const std::set<std::string_view> annotations = {"$anchor",
                                                         "$comment",
                                                         "$defs",
                                                         "$id",
                                                         "$schema",
                                                         "contentEncoding",
                                                         "contentMediaType",
                                                         "contentSchema",
                                                         "default",
                                                         "definitions",
                                                         "deprecated",
                                                         "description",
                                                         "discriminator",
                                                         "example",
                                                         "examples",
                                                         "id",
                                                         "markdownDescription",
                                                         "readOnly",
                                                         "title",
                                                         "writeOnly"};
  return annotations.contains(keyword) || keyword.starts_with("x-");
}

bool is_whole(const Json& value) {
  return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
}

std::string decimal(const Json& number) {
  return number.is_number_float() ? decimal_of(number.get<double>()) : number.dump();
}

Constant constant_of(const Json& value, Budget& budget) {
  Constant constant;
  if (value.is_structured()) {
    constant.type = value.is_array() ? kArray : kObject;
    std::vector<std::string> identities;
    for (const auto& [key, part] : value.items()) {
      if (value.is_object()) constant.parts.push_back(constant_of(key, budget));
      constant.parts.push_back(constant_of(part, budget));
      identities.push_back(Json(key).dump() + constant.parts.back().identity);
    }
    std::ranges::sort(identities);
    constant.identity = value.type_name();
    for (const std::string& identity : identities) constant.identity += identity + ",";
    constant.identity += ";";
  } else if (value.is_number()) {
    constant = {is_whole(value) ? kInteger : kFraction, value.dump(), value.get<double>()};
    constant.identity = decimal(value);
  } else {
    constant.type = value.is_string() ? kString : value.is_null() ? kNull : kBoolean;
    constant.identity = value.dump();
    constant.text = value.is_string() ? value.get<std::string>() : constant.identity;
  }
  // Each level repeats the identities of all levels below it, and the identity of 1e308 has 309
  // digits.
  budget.spend(4 + constant.identity.size() / 2);
  return constant;
}

class SchemaReader {
 public:
  SchemaReader(std::string_view text, Budget& budget, Patterns& patterns)
      : root_(parse_schema_text(text, budget)), budget_(budget), patterns_(patterns) {}

  std::deque<Schema> read_all() {
    find(root_, "#");
    // Reading a schema may discover more.
    for (std::size_t done = 0; done < schemas_.size();) {
      schema_ = &schemas_[done];
      read(*sources_[done++]);
    }
    return std::move(schemas_);
  }

 private:
  const Schema* find(const Json& source, const std::string& place) {
    constexpr std::size_t kLongestPlace = 300;
    const auto [entry, added] = found_.try_emplace(&source);
    if (added) {
      budget_.spend(kMostCompileSteps / kMostSubschemas / 2);
      const bool cut = place.size() > kLongestPlace;
      const std::size_t kept = place.find('/', cut ? place.size() - kLongestPlace : 0);
      entry->second = &schemas_.emplace_back();
      entry->second->place = cut ? "..." + place.substr(std::min(kept, place.size())) : place;
      // It goes into messages, which may go to a terminal.
      std::ranges::replace_if(entry->second->place, [](unsigned char c) { return c < ' '; }, '?');
      sources_.push_back(&source);
    }
    return entry->second;
  }

  /// A schema within the keyword that is being read.
  const Schema* child(const Json& source, std::string_view step = {}) {
    return find(source,
                fmt::format("{}/{}{}{}", schema_->place, keyword_, step.empty() ? "" : "/", step));
  }

  std::vector<const Schema*> children(const Json& list) {
    require(list.is_array() && !list.empty(), "a list of one schema or more", list);
    std::vector<const Schema*> all;
    for (const Json& each : list) all.push_back(child(each, std::to_string(all.size())));
    return all;
  }

  void require(bool holds, std::string_view wanted, const Json& value) const {
    if (holds) return;
    schema_->refuse(ErrorCode::InvalidArgument,
                    fmt::format("{} must be {}, but is {}", keyword_, wanted,
                                value.is_string()       ? quote(value.get<std::string>())
                                : value.is_structured() ? std::string("an ") + value.type_name()
                                                        : value.dump()));
  }

  [[nodiscard]] std::string string(const Json& value) const {
    require(value.is_string(), "a string", value);
    return value.get<std::string>();
  }

  [[nodiscard]] std::uint32_t count(const Json& value) const {
    require(is_whole(value) && value.get<double>() >= 0, "a whole number, 0 or more", value);
    return static_cast<std::uint32_t>(std::min<double>(value.get<double>(), kUnbounded));
  }

  void read(const Json& source) {
    keyword_ = "a schema";
    require(source.is_object() || source.is_boolean(), "an object or a boolean", source);
    if (source.is_boolean()) {
      schema_->constrains = !source.get<bool>();
      if (schema_->constrains) schema_->types = 0;
      return;
    }
    for (const auto& [keyword, value] : source.items()) {
      keyword_ = keyword;
      if (is_annotation(keyword) || read_reference(value)) continue;
      schema_->constrains = true;
      if (read_array_keyword(value, source)) {
        schema_->shapes |= kArray;
      } else if (read_object_keyword(value)) {
        schema_->shapes |= kObject;
      } else if (!read_any_keyword(value) && !read_number_keyword(value) &&
                 !read_string_keyword(value, source)) {
        schema_->refuse(ErrorCode::Unsupported,
                        fmt::format("the keyword {} is not enforced. Leave it out, or begin its "
                                    "name with x- if it is only a remark",
                                    quote(keyword)));
      }
    }
  }

  bool read_reference(const Json& value) {
    if (keyword_ == "allOf") {
      for (const Schema* part : children(value)) schema_->all_of.push_back(part);
      return true;
    }
    if (keyword_ != "$ref") return false;
    const std::string target = string(value);
    if (target != "#" && !target.starts_with("#/")) {
      schema_->refuse(ErrorCode::Unsupported,
                      fmt::format("$ref is {}, but only pointers into this schema are followed, "
                                  "such as #/$defs/name",
                                  quote(target)));
    }
    // Each step of a pointer searches an object, and each escape moves the rest of the step.
    // Generators often leave a % in a name unescaped.
    const std::string pointer = percent_decode(target.substr(1)).value_or(target.substr(1));
    const auto marks = std::ranges::count_if(pointer, [](char c) { return c == '/' || c == '~'; });
    budget_.spend(kMostMembers / 10 * std::max<std::size_t>(marks / 2, 1));
    try {
      const Json& source = root_.at(Json::json_pointer(pointer));
      schema_->all_of.push_back(find(source, target));
    } catch (const Json::exception&) {
      schema_->refuse(ErrorCode::InvalidArgument, "$ref finds nothing at " + quote(target));
    }
    return true;
  }

  [[nodiscard]] Types types_of(const Json& value) const {
    static const std::map<std::string, Types> names = {
        {"null", kNull},       {"boolean", kBoolean},
        {"integer", kInteger}, {"number", kInteger | kFraction},
        {"string", kString},   {"array", kArray},
        {"object", kObject}};
    Types types = 0;
    for (const Json& name : value) {  // A string is its own one element.
      const auto known = name.is_string() ? names.find(name.get<std::string>()) : names.end();
      require(known != names.end(), "null, boolean, integer, number, string, array or object",
              name);
      types |= known->second;
    }
    require(types != 0 && !value.is_object(), "a type's name, or a list of them", value);
    return types;
  }

  bool read_any_keyword(const Json& value) {
    if (keyword_ == "type") {
      schema_->types = types_of(value);
    } else if (keyword_ == "const") {
      schema_->enums.push_back({constant_of(value, budget_)});
    } else if (keyword_ == "enum") {
      require(value.is_array(), "a list", value);
      auto& constants = schema_->enums.emplace_back();
      for (const Json& each : value) constants.push_back(constant_of(each, budget_));
    } else if (keyword_ == "not" && (value == true || value == Json::object())) {
      schema_->enums.emplace_back();  // This is how Zod writes "undefined".
    } else if (keyword_ == "anyOf" || keyword_ == "oneOf") {
      schema_->alternatives.push_back({children(value), keyword_ == "oneOf"});
    } else {
      return false;
    }
    return true;
  }

  bool read_number_keyword(const Json& value) {
    const bool exclusive = keyword_ == "exclusiveMinimum" || keyword_ == "exclusiveMaximum";
    if (exclusive || keyword_ == "minimum" || keyword_ == "maximum") {
      require(value.is_number(), "a number", value);
      schema_->numbers.bounds.push_back(
          {value.get<double>(), decimal(value), keyword_.ends_with("aximum"), exclusive});
      return true;
    }
    if (keyword_ != "multipleOf") return false;
    require(value.is_number() && value.get<double>() > 0, "a number above 0", value);
    if (!is_whole(value) || value.get<double>() > kMostDivisor) {
      schema_->refuse(
          ErrorCode::Unsupported,
          fmt::format("multipleOf is enforced only for whole numbers up to {}", kMostDivisor));
    }
    schema_->numbers.divisors.push_back(count(value));
    return true;
  }

  /// Equal patterns give one expression, and so are compiled once.
  void add_pattern(const std::string& regex, bool search) {
    Expr& pattern = patterns_[{regex, search}];
    if (!pattern) {
      const std::string what = "schema's pattern at " + schema_->place;
      Scanner source(regex, what);
      pattern = parse_regex(source, {.search = search}, budget_);
    }
    schema_->patterns.push_back(pattern);
  }

  bool read_string_keyword(const Json& value, const Json& source) {
    Counts& length = schema_->length;
    if (keyword_ == "minLength") {
      length.least = count(value);
    } else if (keyword_ == "maxLength") {
      length.most = std::min(length.most, count(value));
    } else if (keyword_ == "pattern") {
      add_pattern(string(value), true);
    } else if (keyword_ == "format") {
      // Formats of numbers, such as int32, only say how a program might store them.
      const auto type = source.find("type");
      if (type != source.end() && (types_of(*type) & kString) == 0) return true;
      const std::optional<StringFormat> format = string_format(string(value));
      if (!format) {
        schema_->refuse(ErrorCode::Unsupported,
                        fmt::format("the format {} is not enforced. Leave it out, or use a pattern",
                                    quote(string(value))));
      }
      if (!format->regex.empty()) add_pattern(format->regex, false);
      length.most = std::min(length.most, format->longest);
    } else {
      return false;
    }
    return true;
  }

  bool read_array_keyword(const Json& value, const Json& source) {
    if (keyword_ == "prefixItems" || (keyword_ == "items" && value.is_array())) {
      schema_->prefix_items = children(value);
    } else if (keyword_ == "items") {
      schema_->items = child(value);
    } else if (keyword_ == "additionalItems") {
      if (source.contains("items") && source["items"].is_array()) schema_->items = child(value);
    } else if (keyword_ == "minItems") {
      schema_->item_count.least = count(value);
    } else if (keyword_ == "maxItems") {
      schema_->item_count.most = count(value);
    } else {
      return keyword_ == "uniqueItems" && value.is_boolean() && !value.get<bool>();
    }
    return true;
  }

  bool read_object_keyword(const Json& value) {
    if (keyword_ == "properties") {
      require(value.is_object(), "an object", value);
      schema_->lists_properties = true;
      for (const auto& [name, property] : value.items()) {
        schema_->property_order.push_back(name);
        schema_->properties[name] = child(property, name);
      }
    } else if (keyword_ == "required") {
      require(value.is_array(), "a list of names", value);
      for (const Json& name : value) schema_->required.push_back(string(name));
    } else if (keyword_ == "additionalProperties") {
      schema_->additional = child(value);
    } else if (keyword_ == "propertyNames") {
      schema_->property_names = child(value);
    } else if (keyword_ == "minProperties") {
      schema_->property_count.least = count(value);
    } else if (keyword_ == "maxProperties") {
      schema_->property_count.most = count(value);
    } else {
      return false;
    }
    return true;
  }

  const Json root_;
  Budget& budget_;
  Patterns& patterns_;
  std::deque<Schema> schemas_;
  std::vector<const Json*> sources_;
  std::map<const Json*, Schema*> found_;

  // What is being read.
  Schema* schema_ = nullptr;
  std::string keyword_;
};

}  // namespace

void Schema::refuse(ErrorCode code, std::string_view cause) const {
  fail(code, "In the schema, at {}: {}.", place, cause);
}

std::deque<Schema> parse_schemas(std::string_view text, Budget& budget, Patterns& patterns) {
  return SchemaReader(text, budget, patterns).read_all();
}

}  // namespace godwit::grammar
