#include "server/ai00/config_schema.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "server/ai00/config_keys.hpp"
#include "server/ai00/key_names.hpp"

namespace godwit::server::ai00 {
namespace {

using Kind = Key::Kind;

schema::Schema table_schema(std::span<const Key> keys);

schema::Schema value_schema(const Key& key) {
  switch (key.kind) {
    case Kind::Flag: return schema::boolean();
    case Kind::Integer: return schema::integer().least(key.least).most(key.most);
    case Kind::Number: return schema::number();
    case Kind::Text: return schema::string();
    case Kind::Texts: return schema::array(schema::string());
    case Kind::Word: return schema::one_of({key.words.begin(), key.words.end()});
    case Kind::Adapter:
      return schema::any_of({schema::one_of({"Auto", "Economical"}),
                             schema::object({{"Manual", schema::integer().least(0)}})});
    case Kind::Table: return table_schema(key.members);
    case Kind::Tables: return schema::array(table_schema(key.members));
    default: return schema::anything();
  }
}

schema::Schema table_schema(std::span<const Key> keys) {
  schema::Fields fields;
  for (const Key& key : keys) {
    if (!key.unused.empty()) continue;
    schema::Schema value = value_schema(key);
    if (!key.fallback.empty()) value = value.by_default(Json::parse(key.fallback));
    fields.emplace_back(key.name, key.required ? value.required() : value);
  }
  return schema::request(fields);
}

/// The dotted paths of the keys that have an effect.
void add_paths(std::span<const Key> keys, const std::string& table,
               std::vector<std::string>& paths) {
  for (const Key& key : keys) {
    if (!key.unused.empty()) continue;
    paths.push_back(table + std::string(key.name));
    add_paths(key.members, table + std::string(key.name) + ".", paths);
  }
}

const Key* find_key(std::span<const Key> keys, std::string_view name) {
  const auto found = std::ranges::find_if(keys, [&](const Key& key) {
    return name == key.name || (!key.alias.empty() && name == key.alias);
  });
  return found != keys.end() ? &*found : nullptr;
}

/// Checks the names of one whole configuration or request.
class KeyChecker {
 public:
  /// Without `warn`, every unknown key is refused. With it, only one that looks like a known key.
  explicit KeyChecker(std::span<const Key> keys, Warn warn = {}) : warn_(std::move(warn)) {
    add_paths(keys, "", paths_);
  }

  void check(std::span<const Key> keys, const Json& given, const std::string& table = "") const {
    if (given.is_array()) {
      for (const Json& item : given) check(keys, item, table);
    }
    if (!given.is_object()) return;
    for (const auto& member : given.items()) {
      const Key* key = find_key(keys, member.key());
      if (key == nullptr && !member.value().is_null()) unknown(table, member.key(), member.value());
      if (key != nullptr && !key->members.empty())
        check(key->members, member.value(), table + member.key() + ".");
      if (key == nullptr || key->kind != Kind::Adapter || !member.value().is_object()) continue;
      // In TOML, the keys that follow [adapter.Auto] land in it.
      for (const auto& choice : member.value().items())
        check({}, choice.value(), table + member.key() + "." + choice.key() + ".");
    }
  }

 private:
  void unknown(const std::string& table, const std::string& name, const Json& value) const {
    NearestKey nearest = nearest_key(table, name, paths_);
    // A table's first key may tell what the table was meant to be.
    if (!nearest.close && value.is_object() && !value.empty()) {
      const NearestKey inner = nearest_key(table + name + ".", value.begin().key(), paths_);
      if (inner.close) nearest = inner;
    }
    const std::string shown = quote(table + name);
    if (warn_ && !nearest.close) return warn_(fmt::format("{} is unknown, and is ignored.", shown));
    fail(ErrorCode::InvalidArgument, "the key {} is unknown. {} {}{}", shown,
         nearest.close ? "Did you mean" : "The nearest is", nearest.path,
         nearest.close ? "?" : "; docs/configuration.md lists them all.");
  }

  Warn warn_;
  std::vector<std::string> paths_;
};

Json fold_case(std::span<const Key> keys, const Json& given, const std::string& table) {
  if (keys.empty() || !given.is_structured()) return given;
  Json folded = given.is_array() ? Json::array() : Json::object();
  for (const auto& member : given.items()) {
    if (given.is_array()) {
      folded.push_back(fold_case(keys, member.value(), table));
      continue;
    }
    const Key* key = find_key(keys, lower_case(member.key()));
    const std::string name = key != nullptr ? lower_case(member.key()) : member.key();
    if (folded.contains(name)) {
      fail(ErrorCode::InvalidArgument,
           "{}{} is given twice, in different letter case. Give it once.", table, name);
    }
    folded[name] = key != nullptr ? fold_case(key->members, member.value(), table + name + ".")
                                  : member.value();
  }
  return folded;
}

[[noreturn]] void refuse(const std::string& path, std::string_view wanted, const Json& value,
                         bool secret = false) {
  std::string found = value.is_object() ? "a table" : value.is_array() ? "a list" : "a date";
  if (value.is_primitive() && !value.is_binary()) {
    found = secret                    ? fmt::format("a {}", value.type_name())
            : value.is_string()       ? quote(value.get<std::string>())
            : value.is_number_float() ? fmt::to_string(value.get<double>())
                                      : value.dump();
  }
  fail(ErrorCode::InvalidArgument, "{} must be {}, but it is {}.", path, wanted, found);
}

Json checked_number(const Key& key, const Json& value, const std::string& path) {
  const bool whole = key.kind == Kind::Integer;
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (number >= key.least && number <= key.most && (!whole || number == std::floor(number)))
    return whole ? Json(static_cast<std::int64_t>(number)) : Json(number);
  refuse(path, fmt::format("a {}number from {} to {}", whole ? "whole " : "", key.least, key.most),
         value);
}

/// "Auto", "Economical" or {"Manual": N}. TOML writes the first two as tables too.
Json checked_adapter(const Json& value, const std::string& path) {
  if (value.is_object() && value.empty()) return "Auto";
  const bool table = value.is_object() && value.size() == 1;
  const std::string word = lower_case(table               ? value.begin().key()
                                      : value.is_string() ? value.get<std::string>()
                                                          : "");
  if (word == "auto") return "Auto";
  if (word == "economical") return "Economical";
  if (table && word == "manual")
    return {{"Manual", checked_number({.kind = Kind::Integer}, value.front(), path + ".Manual")}};
  refuse(path, "exactly one of Auto, Economical and Manual = N", table ? Json(word) : value);
}

Json complete(std::span<const Key> keys, const Json& given, const std::string& path,
              const Warn& warn);

Json checked(const Key& key, const Json& value, const std::string& path, const Warn& warn) {
  const auto require = [&](bool holds, std::string_view wanted) {
    if (!holds) refuse(path, wanted, value, key.secret);
  };
  switch (key.kind) {
    case Kind::Flag: require(value.is_boolean(), "true or false"); break;
    case Kind::Text: require(value.is_string(), "a string"); break;
    case Kind::Integer:
    case Kind::Number: return checked_number(key, value, path);
    case Kind::Adapter: return checked_adapter(value, path);
    case Kind::Word: {
      const std::string text = lower_case(value.is_string() ? value.get<std::string>() : "");
      const auto word = std::ranges::find(key.words, text, lower_case);
      require(word != key.words.end(), fmt::format("one of {}", fmt::join(key.words, ", ")));
      return *word;
    }
    case Kind::Table:
      require(value.is_object(), "a table");
      return complete(key.members, value, path + ".", warn);
    case Kind::Texts:
    case Kind::Tables: {
      Key item = key;
      item.kind = key.kind == Kind::Texts ? Kind::Text : Kind::Table;
      if (!value.is_array()) return Json::array({checked(item, value, path, warn)});
      Json items = Json::array();
      for (const Json& each : value)
        items.push_back(checked(item, each, fmt::format("{}[{}]", path, items.size()), warn));
      return items;
    }
    case Kind::Anything: break;
  }
  return value;
}

Json complete(std::span<const Key> keys, const Json& given, const std::string& path,
              const Warn& warn) {
  const auto find = [&](std::string_view name) -> const Json* {
    const auto found = given.find(std::string(name));
    return name.empty() || found == given.end() || found->is_null() ? nullptr : &*found;
  };
  Json table = Json::object();
  for (const Key& key : keys) {
    const std::string name(key.name);
    const Json* value = find(key.name);
    if (const Json* aliased = find(key.alias); aliased && std::exchange(value, aliased)) {
      fail(ErrorCode::InvalidArgument, "{0}{1} and {0}{2} are one key. Give only one of them.",
           path, name, key.alias);
    }
    if (value) {
      table[name] = checked(key, *value, path + name, warn);
      if (!key.unused.empty()) warn(fmt::format("{}{} has no effect: {}.", path, name, key.unused));
    } else if (key.required) {
      fail(ErrorCode::InvalidArgument, "{}{} is missing.", path, name);
    } else if (!key.fallback.empty()) {
      table[name] = checked(key, Json::parse(key.fallback), path + name, warn);
    }
  }
  return table;
}

}  // namespace

schema::Schema load_request_schema() { return table_schema(load_keys()).named("Ai00Load"); }
schema::Schema state_file_schema() { return table_schema(state_keys()); }

Json with_keys_in_lower_case(const Json& config) { return fold_case(config_keys(), config, ""); }

Json complete_config(const Json& given, const Warn& warn) {
  const Json folded = with_keys_in_lower_case(given);
  KeyChecker(config_keys()).check(config_keys(), folded);
  return complete(config_keys(), folded, "", warn);
}

Json complete_load_request(const Json& given, const Warn& warn) {
  KeyChecker(load_keys(), warn).check(load_keys(), given);
  return complete(load_keys(), given, "", warn);
}

Json complete_state(const Json& given, const Warn& warn) {
  KeyChecker(state_keys(), warn).check(state_keys(), given);
  return complete(state_keys(), given, "", warn);
}

}  // namespace godwit::server::ai00
