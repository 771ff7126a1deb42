#include "grammar/schema_values.hpp"

#include <algorithm>
#include <cmath>

#include "base/ascii.hpp"
#include "text/unicode.hpp"

namespace godwit::grammar {

bool is_whole(const SchemaJson& value) {
  return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
}

std::string decimal(const SchemaJson& number) {
  return number.is_number_float() ? decimal_of(number.get<double>()) : number.dump();
}

Constant constant_of(const SchemaJson& value, Budget& budget) {
  Constant constant;
  if (value.is_structured()) {
    constant.type = value.is_array() ? kArray : kObject;
    std::vector<std::string> identities;
    for (const auto& [key, part] : value.items()) {
      if (value.is_object()) constant.parts.push_back(constant_of(key, budget));
      constant.parts.push_back(constant_of(part, budget));
      identities.push_back(SchemaJson(key).dump() + constant.parts.back().identity);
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

Types types_named(std::string_view names) {
  constexpr Types kNumber = kInteger | kFraction;
  static const std::map<std::string, Types> known = {
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
      {"string", kString}, {"array", kArray},     {"object", kObject},   {"any", kAnyType},
      {"bool", kBoolean},  {"int", kInteger},     {"float", kNumber},    {"str", kString},
      {"list", kArray},    {"tuple", kArray},     {"dict", kObject}};
  Types types = 0;
  for (bool more = true; more;) {
    const std::size_t comma = names.find(',');
    const auto type = known.find(lower_case(trim_start(names.substr(0, comma))));
    if (type == known.end()) return 0;
    types |= type->second;
    more = comma != std::string_view::npos;
    if (more) names.remove_prefix(comma + 1);
  }
  return types;
}

}  // namespace godwit::grammar
