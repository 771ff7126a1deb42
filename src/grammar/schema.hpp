#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/dfa.hpp"
#include "grammar/expression.hpp"
#include "grammar/json_numbers.hpp"
#include "grammar/limits.hpp"

namespace godwit::grammar {

/// A set of JSON's types.
using Types = unsigned;
inline constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16,
                       kArray = 32, kObject = 64, kAnyType = 127;

/// A value of `enum` or `const`.
struct Constant {
  Types type = kNull;
  std::string text;  ///< A string's content, or how another scalar is written.
  double number = 0;
  std::vector<Constant> parts;  ///< An array's items, or an object's keys and values by turns.
  std::string identity;         ///< The same for equal values.
};

struct Counts {
  std::uint32_t least = 0;
  std::uint32_t most = kUnbounded;

  auto operator<=>(const Counts&) const = default;
};

/// One schema's keywords, checked. An absent one has the value that admits everything.
struct Schema {
  struct Alternatives {
    std::vector<const Schema*> options;
    bool exclusive = false;  ///< oneOf
  };

  struct PatternProperty {
    Dfa names;
    const Schema* schema = nullptr;
  };

  std::string place;  ///< A JSON Pointer, for messages.
  bool strict = true;
  /// Whether it may admit values that it does not describe, for a format or a keyword left out.
  bool approximate = false;
  /// Whether it has keywords beyond annotations, $ref and allOf.
  bool constrains = false;
  std::vector<const Schema*> all_of;  ///< With the target of $ref.
  std::vector<Alternatives> alternatives;
  std::vector<const Schema*> excluded;  ///< The value meets none. Only Exclusions sets it.

  Types types = kAnyType;
  std::vector<std::vector<Constant>> enums;  ///< The value is in each.
  /// The types for which it has keywords that look inside a value.
  Types shapes = 0;

  Numbers numbers;

  std::vector<Expr> patterns;  ///< Over characters. Each matches the whole string.
  Counts length;

  std::vector<const Schema*> prefix_items;
  const Schema* items = nullptr;
  Counts item_count;

  bool lists_properties = false;
  std::vector<std::string> property_order;
  std::map<std::string, const Schema*> properties;
  std::vector<PatternProperty> pattern_properties;
  std::vector<std::string> required;
  const Schema* additional = nullptr;
  const Schema* property_names = nullptr;
  Counts property_count;

  [[noreturn]] void refuse(ErrorCode code, std::string_view cause) const;
  /// Throws Unsupported if it is strict. Otherwise the caller goes on without the keyword.
  void cannot_enforce(std::string_view cause) const;

  /// An object's property must be there, or must not, and meets `schema` if that is given.
  void require_property(const std::string& name, const Schema* schema = nullptr);
  void forbid_property(const std::string& name);
};

/// What the schemas of one set of rules share, since a string's rules can be many.
struct SchemaMemo {
  /// The patterns parsed so far, by their text and whether they are unanchored.
  std::map<std::pair<std::string, bool>, Expr> patterns;
  std::map<std::pair<std::vector<Expr>, Counts>, Expr> strings;

  /// Schemas that are not strict leave out the keywords that can pass a limit or exclude all
  /// values.
  bool simplified = false;
  bool can_simplify = false;  ///< Whether such a keyword has been read.
};

/// The schemas that the root reaches, the root first. They point at each other.
std::deque<Schema> parse_schemas(std::string_view text, bool strict, Budget& budget,
                                 SchemaMemo& memo);

}  // namespace godwit::grammar
