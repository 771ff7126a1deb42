#include "grammar/schema.hpp"

#include <algorithm>
#include <set>

#include "base/quote.hpp"
#include "base/url.hpp"
#include "grammar/json_formats.hpp"
#include "grammar/regex.hpp"
#include "grammar/schema_text.hpp"
#include "grammar/schema_values.hpp"

namespace godwit::grammar {
namespace {

using Json = SchemaJson;

/// A keyword that JSON Schema defines and Godwit does not enforce. All others that it does not read
/// are annotations.
bool is_unenforced(std::string_view keyword) {
  static const std::set<std::string_view> keywords = {
      "$dynamicRef", "$recursiveRef", "contains",         "dependentSchemas",
      "if",          "not",           "unevaluatedItems", "unevaluatedProperties"};
  return keywords.contains(keyword);
}

/// Null is absent.
const Json* member_of(const Json& source, const char* keyword) {
  const auto found = source.find(keyword);
  return found == source.end() || found->is_null() ? nullptr : &*found;
}

bool is_set(const Json& source, const char* keyword) {
  const Json* value = member_of(source, keyword);
  return value != nullptr && *value == true;
}

class SchemaReader {
 public:
  SchemaReader(std::string_view text, bool strict, Budget& budget, SchemaMemo& memo)
      : root_(parse_schema_text(text, budget)), strict_(strict), budget_(budget), memo_(memo) {}

  std::deque<Schema> read_all() {
    find(root_, "#");
    // Reading a schema may discover more.
    for (std::size_t done = 0; done < sources_.size();) {
      schema_ = found_.at(sources_[done]);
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
      entry->second = &schemas_.emplace_back(Schema{.strict = strict_});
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

  void leave_out(std::string_view cause) {
    schema_->cannot_enforce(cause);
    schema_->approximate = true;
  }

  /// Whether to leave out a keyword that may be why the first attempt failed.
  bool simplifies() {
    if (strict_) return false;
    memo_.can_simplify = true;
    schema_->approximate |= memo_.simplified;
    return memo_.simplified;
  }

  void read(const Json& source) {
    keyword_ = "a schema";
    if (source.is_null() && &source != &root_) return;
    require(source.is_object() || source.is_boolean(), "an object or a boolean", source);
    if (source.is_boolean()) {
      schema_->constrains = !source.get<bool>();
      if (schema_->constrains) schema_->types = 0;
      return;
    }
    for (const auto& [keyword, value] : source.items()) {
      keyword_ = keyword;
      if ((value.is_null() && keyword != "const") || read_reference(value)) continue;
      if (read_array_keyword(value, source)) {
        schema_->shapes |= kArray;
      } else if (read_object_keyword(value)) {
        schema_->shapes |= kObject;
      } else if (!read_any_keyword(value, source) && !read_number_keyword(value, source) &&
                 !read_string_keyword(value, source)) {
        if (is_unenforced(keyword))
          leave_out(fmt::format("the keyword {} is not enforced", quote(keyword)));
        continue;
      }
      schema_->constrains = true;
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
      leave_out(fmt::format(
          "$ref is {}, but only pointers into this schema are followed, such as #/$defs/name",
          quote(target)));
      return true;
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
      // Clients that rebuild a tool's schema often drop its definitions.
      if (strict_)
        schema_->refuse(ErrorCode::InvalidArgument, "$ref finds nothing at " + quote(target));
      schema_->approximate = true;
    }
    return true;
  }

  [[nodiscard]] Types types_of(const Json& value) const {
    Types types = 0;
    for (const Json& name : value) {  // A string is its own one element.
      const Types named = name.is_string() ? types_named(string(name)) : name.is_null() ? kNull : 0;
      require(named != 0, "null, boolean, integer, number, string, array or object", name);
      types |= named;
    }
    require(types != 0 && !value.is_object(), "a type's name, or a list of them", value);
    return types;
  }

  /// Whether its `type`, if it has one, admits one of these.
  [[nodiscard]] bool may_be(Types types, const Json& source) const {
    const Json* type = member_of(source, "type");
    return type == nullptr || (types_of(*type) & types) != 0;
  }

  bool read_any_keyword(const Json& value, const Json& source) {
    if (keyword_ == "type") {
      schema_->types = types_of(value) | (is_set(source, "nullable") ? kNull : 0);
    } else if (keyword_ == "const") {
      schema_->enums.push_back({constant_of(value, budget_)});
    } else if (keyword_ == "enum") {
      require(value.is_array(), "a list", value);
      auto& constants = schema_->enums.emplace_back();
      for (const Json& each : value) constants.push_back(constant_of(each, budget_));
    } else if (keyword_ == "not" && (value == true || value == Json::object())) {
      schema_->enums.emplace_back();  // This is how Zod writes "undefined".
    } else if (keyword_ == "anyOf" || keyword_ == "oneOf") {
      schema_->alternatives.push_back({children(value), keyword_ == "oneOf" && !simplifies()});
    } else {
      return false;
    }
    return true;
  }

  bool read_number_keyword(const Json& value, const Json& source) {
    const bool exclusive = keyword_ == "exclusiveMinimum" || keyword_ == "exclusiveMaximum";
    if (exclusive || keyword_ == "minimum" || keyword_ == "maximum") {
      // In draft 4 and OpenAPI 3.0, the exclusive keywords are flags of the other two.
      if (exclusive && value.is_boolean()) return true;
      require(value.is_number(), "a number", value);
      const bool upper = keyword_.ends_with("aximum");
      schema_->numbers.bounds.push_back(
          {value.get<double>(), decimal(value), upper,
           exclusive || is_set(source, upper ? "exclusiveMaximum" : "exclusiveMinimum")});
      return true;
    }
    if (keyword_ != "multipleOf") return false;
    require(value.is_number() && value.get<double>() > 0, "a number above 0", value);
    if (const std::optional<Divisor> divisor = divisor_of(value.get<double>()); !divisor) {
      leave_out(fmt::format(
          "multipleOf is enforced only for a whole number up to {}, or one with up to {} decimals "
          "whose digits come to at most {}",
          kMostDivisor, kMostDivisorDecimals, kMostDecimalDivisor));
    } else if (!simplifies()) {
      schema_->numbers.divisors.push_back(*divisor);
    }
    return true;
  }

  /// Equal patterns give one expression, and so are compiled once. Null if it is left out.
  Expr pattern_of(const std::string& regex, bool search) try {
    Expr& pattern = memo_.patterns[{regex, search}];
    if (!pattern) {
      const std::string what = "schema's pattern at " + schema_->place;
      Scanner source(regex, what);
      pattern = parse_regex(source, {.search = search}, budget_);
    }
    return pattern;
  } catch (const Error& error) {
    if (strict_ || error.code() != ErrorCode::InvalidArgument) throw;
    budget_.spend(0);  // It throws again if that was the cause.
    schema_->approximate = true;
    return nullptr;
  }

  void read_format(const std::string& name, bool has_pattern) {
    const std::optional<StringFormat> format = string_format(name);
    // Zod writes a pattern beside each format of its own, and its times have no offset.
    if (has_pattern && (!format || (name == "time" && !strict_) || simplifies())) return;
    if (!format) return leave_out(fmt::format("the format {} is not enforced", quote(name)));
    schema_->length.most = std::min(schema_->length.most, format->longest);
    if (format->regex.empty()) return;
    schema_->patterns.push_back(pattern_of(format->regex, false));
    schema_->approximate = true;
  }

  bool read_string_keyword(const Json& value, const Json& source) {
    constexpr std::uint32_t kShort = 256;
    const bool has_pattern = member_of(source, "pattern") != nullptr;
    if (keyword_ == "minLength" || keyword_ == "maxLength") {
      // An automaton that counts has a copy of the pattern's states for each length.
      const bool costly = count(value) > kShort && (has_pattern || member_of(source, "format"));
      if (costly && simplifies()) return true;
      Counts& length = schema_->length;
      if (keyword_ == "minLength") length.least = count(value);
      if (keyword_ == "maxLength") length.most = std::min(length.most, count(value));
    } else if (keyword_ == "pattern") {
      if (Expr pattern = pattern_of(string(value), true)) schema_->patterns.push_back(pattern);
    } else if (keyword_ == "format") {
      // Formats of numbers, such as int32, only say how a program might store them.
      if (may_be(kString, source)) read_format(string(value), has_pattern);
    } else {
      return false;
    }
    return true;
  }

  bool read_array_keyword(const Json& value, const Json& source) {
    if (keyword_ == "prefixItems" || (keyword_ == "items" && value.is_array())) {
      if (value != Json::array()) schema_->prefix_items = children(value);
    } else if (keyword_ == "items") {
      schema_->items = child(value);
    } else if (keyword_ == "additionalItems") {
      if (source.contains("items") && source["items"].is_array()) schema_->items = child(value);
    } else if (keyword_ == "minItems") {
      schema_->item_count.least = count(value);
    } else if (keyword_ == "maxItems") {
      schema_->item_count.most = count(value);
    } else if (keyword_ == "uniqueItems") {
      const Json* most = member_of(source, "maxItems");
      const bool single = most != nullptr && most->is_number() && *most <= 1;
      if (value != false && !single && may_be(kArray, source))
        leave_out(R"(the keyword "uniqueItems" is not enforced)");
    } else {
      return false;
    }
    return true;
  }

  void read_pattern_properties(const Json& value) {
    require(value.is_object(), "an object", value);
    for (const auto& [regex, property] : value.items()) {
      const Expr names = simplifies() ? nullptr : pattern_of(regex, true);
      if (names)
        schema_->pattern_properties.push_back(
            {determinize(names, budget_), child(property, regex)});
    }
  }

  /// For each name, an object either lacks that property or has all those that it needs.
  void read_dependencies(const Json& value) {
    require(value.is_object(), "an object", value);
    for (const auto& [name, needed] : value.items()) {
      if (!needed.is_array() && keyword_ == "dependencies") {
        leave_out(R"(the keyword "dependencies" is enforced only with lists of names)");
        continue;
      }
      require(needed.is_array(), "an object with lists of names", needed);
      if (simplifies()) continue;
      budget_.spend(kMostCompileSteps / kMostSubschemas);
      const Schema blank{.place = schema_->place, .strict = strict_, .constrains = true};
      Schema& lacks = schemas_.emplace_back(blank);
      lacks.forbid_property(name);
      Schema& has = schemas_.emplace_back(blank);
      has.require_property(name);
      for (const Json& other : needed) has.require_property(string(other));
      schema_->alternatives.push_back({{&lacks, &has}});
    }
  }

  bool read_object_keyword(const Json& value) {
    if (keyword_ == "properties") {
      // PHP writes an empty object as [].
      require(value.is_object() || value == Json::array(), "an object", value);
      schema_->lists_properties = true;
      for (const auto& [name, property] : value.items()) {
        schema_->property_order.push_back(name);
        schema_->properties[name] = child(property, name);
        // In draft 3, a property says so itself.
        if (property.is_object() && is_set(property, "required")) schema_->required.push_back(name);
      }
    } else if (keyword_ == "patternProperties") {
      read_pattern_properties(value);
    } else if (keyword_ == "dependentRequired" || keyword_ == "dependencies") {
      read_dependencies(value);
    } else if (keyword_ == "required" && !value.is_boolean()) {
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
  bool strict_;
  Budget& budget_;
  SchemaMemo& memo_;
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

void Schema::cannot_enforce(std::string_view cause) const {
  if (strict)
    refuse(ErrorCode::Unsupported, fmt::format("{}. Leave that out, or turn strict off", cause));
}

void Schema::require_property(const std::string& name, const Schema* schema) {
  shapes |= kObject;
  required.push_back(name);
  if (schema != nullptr) properties[name] = schema;
}

void Schema::forbid_property(const std::string& name) {
  static const Schema nothing{.constrains = true, .types = 0};
  shapes |= kObject;
  property_order.push_back(name);
  properties[name] = &nothing;
}

std::deque<Schema> parse_schemas(std::string_view text, bool strict, Budget& budget,
                                 SchemaMemo& memo) {
  return SchemaReader(text, strict, budget, memo).read_all();
}

}  // namespace godwit::grammar
