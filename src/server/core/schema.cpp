#include "server/core/schema.hpp"

namespace godwit::server::schema {
namespace {

Schema of_type(const char* type) { return Schema().with("type", type); }

}  // namespace

Schema Schema::with(const char* keyword, Json value) const {
  Schema result = *this;
  result.json[keyword] = std::move(value);
  return result;
}

Schema Schema::nullable() const {
  const Json type = json.value("type", Json());
  if (json.contains("title") || !type.is_string())
    return json.empty() ? *this
                        : Schema{any_of({*this, of_type("null")}).json, is_required, is_optional};
  return with("type", Json::array({type, "null"}));
}

std::vector<std::string_view> Schema::field_names() const {
  std::vector<std::string_view> names;
  for (const auto& field : json["properties"].get_ref<const Json::object_t&>())
    names.emplace_back(field.first);
  return names;
}

Fields operator+(Fields first, const Fields& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Schema anything() { return {}; }
Schema boolean() { return of_type("boolean"); }
Schema integer() { return of_type("integer"); }
Schema number() { return of_type("number"); }
Schema string() { return of_type("string"); }
Schema constant(std::string_view word) { return Schema().with("const", word); }
Schema one_of(const std::vector<std::string_view>& words) { return Schema().with("enum", words); }
Schema array(const Schema& item) { return of_type("array").with("items", item.json); }
Schema map(const Schema& value) {
  return of_type("object").with("additionalProperties", value.json);
}

Schema any_of(const std::vector<Schema>& choices) {
  Schema result;
  for (const Schema& choice : choices) result.json["anyOf"].push_back(choice.json);
  return result;
}

Schema object(const Fields& fields) {
  Schema result = of_type("object");
  for (const auto& [name, field] : fields) {
    if (!field.is_optional) result.json["required"].push_back(name);
    result.json["properties"][name] = field.json;
  }
  return result;
}

Schema request(const Fields& fields) {
  Fields all = fields;
  for (auto& [name, field] : all) {
    if (!field.is_required) field = field.nullable().optional();
  }
  return object(all);
}

}  // namespace godwit::server::schema
