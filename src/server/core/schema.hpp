#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "server/core/json.hpp"

// Describes request and response bodies as JSON Schema. A dialect's schemas give it the names of
// the fields that it knows, and make up the OpenAPI document.

namespace godwit::server::schema {

/// Each method returns a refined copy.
struct Schema {
  Json json = Json::object();
  bool is_required = false;  ///< As a field of a request().
  bool is_optional = false;  ///< As a field of an object().

  [[nodiscard]] Schema with(const char* keyword, Json value) const;
  [[nodiscard]] Schema describe(std::string_view text) const { return with("description", text); }
  [[nodiscard]] Schema by_default(Json value) const { return with("default", std::move(value)); }
  [[nodiscard]] Schema least(Json value) const { return with("minimum", std::move(value)); }
  [[nodiscard]] Schema most(Json value) const { return with("maximum", std::move(value)); }
  /// The OpenAPI document lists it once under this name, and refers to that.
  [[nodiscard]] Schema named(std::string_view name) const { return with("title", name); }
  [[nodiscard]] Schema nullable() const;
  [[nodiscard]] Schema required() const { return {json, true, false}; }
  [[nodiscard]] Schema optional() const { return {json, false, true}; }

  /// The names of an object's fields, which are valid while this schema lives.
  [[nodiscard]] std::vector<std::string_view> field_names() const;
};

using Fields = std::vector<std::pair<std::string, Schema>>;

Fields operator+(Fields first, const Fields& second);

Schema anything();
Schema boolean();
Schema integer();
Schema number();
Schema string();
Schema constant(std::string_view word);
Schema one_of(const std::vector<std::string_view>& words);
Schema any_of(const std::vector<Schema>& choices);
Schema array(const Schema& item);
/// An object with any keys.
Schema map(const Schema& value);
/// An object that has each of these fields, unless that is optional().
Schema object(const Fields& fields = {});
/// An object whose fields may be missing or null, unless they are required().
Schema request(const Fields& fields);

}  // namespace godwit::server::schema
