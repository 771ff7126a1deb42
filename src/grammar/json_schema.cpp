#include "grammar/json_schema.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "grammar/exclusions.hpp"
#include "grammar/json_syntax.hpp"
#include "grammar/scanner.hpp"

namespace godwit::grammar {
namespace {

/// The strings that match all the patterns and have a length within the counts.
struct Strings {
  std::vector<Expr> patterns;
  Counts length;

  explicit Strings(const Conjunction& schemas)
      : patterns(schemas.patterns()), length(schemas.counts(&Schema::length)) {}

  [[nodiscard]] Dfa automaton(Budget& budget) const {
    Dfa dfa = explore(std::uint32_t{0}, budget, [&](std::uint32_t count, const auto& edge) {
      const bool enough = length.most == kUnbounded && count >= length.least;
      if (count < length.most) edge(SymbolSet::characters(), enough ? count : count + 1);
      return count >= length.least;
    });
    for (const Expr& pattern : patterns) dfa = intersect(determinize(pattern, budget), dfa, budget);
    return dfa;
  }
};

/// Tells which strings meet some schemas, with no automaton for their length.
class StringTest {
 public:
  StringTest(const Conjunction& schemas, Budget& budget)
      : length_(schemas.counts(&Schema::length)) {
    for (const Expr& pattern : schemas.patterns())
      patterns_.push_back(determinize(pattern, budget));
  }

  bool operator()(std::string_view text) const {
    const std::u32string characters = characters_of(text);
    return characters.size() >= length_.least && characters.size() <= length_.most &&
           std::ranges::all_of(patterns_, [&](const Dfa& dfa) { return dfa.matches(characters); });
  }

 private:
  Counts length_;
  std::vector<Dfa> patterns_;
};

/// Makes a rule for each conjunction that the root reaches, which is how references may recur.
class SchemaCompiler {
 public:
  SchemaCompiler(Rules& rules, SchemaMemo& memo)
      : rules_(rules), memo_(memo), budget_(rules.budget()), json_(rules), exclusions_(budget_) {}

  RuleId compile(const Conjunction& root) {
    const RuleId first = value(root)->rule;
    while (!undefined_.empty()) {
      const auto [schemas, rule] = undefined_.back();
      undefined_.pop_back();
      rules_.define(rule, define(*schemas));
    }
    return first;
  }

 private:
  Expr value(const Conjunction& schemas) {
    const auto [entry, added] = known_.try_emplace(schemas);
    if (added) {
      if (known_.size() > kMostSubschemas) {
        fail(
            ErrorCode::InvalidArgument,
            "The schema has more than {} subschemas and combinations of alternatives, which is the "
            "limit. Make it smaller.",
            kMostSubschemas);
      }
      entry->second = rules_.declare();
      undefined_.emplace_back(&entry->first, entry->second);
    }
    return call(entry->second);
  }

  Expr define(const Conjunction& schemas) {
    if (schemas.types() == 0) return choice({});
    std::vector<Expr> options;
    if (const auto branches = exclusions_.split(schemas)) {
      for (const Conjunction& branch : *branches) options.push_back(value(branch));
      return choice(std::move(options));
    }
    if (const auto constants = fitting_constants(schemas)) {
      for (const Constant* constant : *constants) options.push_back(json_.constant(*constant));
      return choice(std::move(options));
    }

    const Types types = schemas.meant_types();
    if (types & kNull) options.push_back(literal("null"));
    if (types & kBoolean) options.push_back(choice({literal("true"), literal("false")}));
    if (types & (kInteger | kFraction)) options.push_back(number(schemas.numbers()));
    if (types & kString) options.push_back(string(Strings(schemas)));
    if (types & kArray) options.push_back(array(schemas));
    if (types & kObject) options.push_back(object(schemas));
    return choice(std::move(options));
  }

  std::optional<std::vector<const Constant*>> fitting_constants(const Conjunction& schemas) {
    auto constants = schemas.constants();
    if (!constants) return constants;
    const Numbers numbers = schemas.numbers();
    const StringTest fits(schemas, budget_);
    std::erase_if(*constants, [&](const Constant* constant) {
      budget_.spend(8 * (constant->identity.size() + schemas.parts().size()));
      for (const Schema* part : schemas.parts()) {
        if ((part->shapes & constant->type) == 0) continue;
        part->cannot_enforce(
            "beside an enum or const of arrays or objects, a keyword for what is in them is not "
            "enforced");
      }
      if (constant->type == kString) return !fits(constant->text);
      return (constant->type & (kInteger | kFraction)) != 0 && !numbers.admits(constant->number);
    });
    return constants;
  }

  Expr number(const Numbers& numbers) {
    Expr& known = numbers_[numbers];
    if (!known) known = rules_.share(json_numbers(numbers, rules_));
    return known;
  }

  Expr string(const Strings& strings) {
    Expr& known = memo_.strings[{strings.patterns, strings.length}];
    if (known) return known;
    const auto [least, most] = strings.length;
    if (strings.patterns.empty()) {
      known = json_.string(repeat(one_of(SymbolSet::characters()), least, most));
    } else if (strings.patterns.size() == 1 && strings.length == Counts()) {
      known = json_.string(strings.patterns[0]);
    } else {
      known = json_.string(strings.automaton(budget_));
    }
    return known = rules_.share(known);
  }

  Expr array(const Conjunction& schemas) {
    std::vector<Expr> first_items;
    for (const Schema* part : schemas.parts()) {
      while (first_items.size() < part->prefix_items.size()) {
        first_items.push_back(value(schemas.item(first_items.size())));
      }
    }
    return json_.array(first_items, value(schemas.item(first_items.size())),
                       schemas.counts(&Schema::item_count));
  }

  /// The names that propertyNames allows, if it is given.
  std::optional<Strings> allowed_names(const Conjunction& schemas) {
    const Conjunction names = schemas.all(&Schema::property_names);
    if (names.parts().empty()) return std::nullopt;
    if (exclusions_.split(names))
      names.parts()[0]->cannot_enforce("anyOf and oneOf are not enforced in propertyNames");
    Strings allowed(names);
    if (const auto constants = names.constants(); constants || (names.types() & kString) == 0) {
      std::vector<Expr> listed;
      for (const Constant* name : constants.value_or(std::vector<const Constant*>())) {
        if (name->type == kString) listed.push_back(exactly(name->text));
      }
      allowed.patterns.push_back(choice(std::move(listed)));
    }
    return allowed;
  }

  std::vector<JsonSyntax::Member> members(const Conjunction& schemas,
                                          const std::optional<Strings>& names) {
    std::set<std::string_view> required;
    for (const Schema* part : schemas.parts())
      required.insert(part->required.begin(), part->required.end());
    const std::optional<Dfa> allowed =
        names ? std::optional(names->automaton(budget_)) : std::nullopt;
    std::vector<JsonSyntax::Member> all;
    for (const std::string* name : schemas.property_names()) {
      const bool fits = !allowed || allowed->matches(characters_of(*name));
      all.push_back(
          {*name, fits ? value(schemas.property(*name)) : choice({}), required.contains(*name)});
    }
    return all;
  }

  Dfa unlisted_keys(std::span<const JsonSyntax::Member> listed, const Strings& allowed) {
    std::vector<Expr> taken;
    for (const JsonSyntax::Member& member : listed) taken.push_back(exactly(member.name));
    const Dfa others = complement(determinize(choice(std::move(taken)), budget_));
    return intersect(others, allowed.automaton(budget_), budget_);
  }

  /// Keys that all match the same of an object's patternProperties, and the schemas of their
  /// values.
  struct KeyClass {
    Dfa keys;
    Conjunction values;
    const Schema* matched_in = nullptr;  ///< The latest part that has a pattern which they match.
  };

  std::vector<KeyClass> key_classes(const Conjunction& schemas, Dfa keys) {
    // Dialects of regexes agree on what does not match only within ASCII.
    const Dfa ascii = determinize(repeat(one_of({' ', '~'}), 0), budget_);
    std::vector<KeyClass> classes{{std::move(keys), Conjunction(budget_)}};
    for (const Schema* part : schemas.parts()) {
      for (const auto& [names, schema] : part->pattern_properties) {
        const Dfa others = intersect(complement(names), ascii, budget_);
        for (const KeyClass& each : std::exchange(classes, {})) {
          classes.push_back({intersect(each.keys, others, budget_), each.values, each.matched_in});
          classes.push_back({intersect(each.keys, names, budget_), each.values, part});
          classes.back().values.add(schema);
        }
        std::erase_if(classes, [](const KeyClass& each) { return each.keys.empty(); });
      }
      for (KeyClass& each : classes) {
        if (each.matched_in != part) each.values.add(part->additional);
      }
    }
    return classes;
  }

  JsonSyntax::MoreMembers more_members(const Conjunction& schemas,
                                       std::span<const JsonSyntax::Member> listed,
                                       const Strings& allowed) {
    const auto has_patterns = [](const Schema* part) { return !part->pattern_properties.empty(); };
    const bool closed = schemas.is_closed();
    JsonSyntax::MoreMembers more;
    if (std::ranges::any_of(schemas.parts(), has_patterns)) {
      for (const KeyClass& each : key_classes(schemas, unlisted_keys(listed, allowed))) {
        if (each.matched_in != nullptr || !closed)
          more.kinds.emplace_back(json_.string(each.keys), value(each.values));
      }
    } else if (!closed) {
      more.kinds.emplace_back(
          listed.empty() ? string(allowed) : json_.string(unlisted_keys(listed, allowed)),
          value(schemas.all(&Schema::additional)));
    }
    return more;
  }

  Expr object(const Conjunction& schemas) {
    const std::optional<Strings> names = allowed_names(schemas);
    const std::vector<JsonSyntax::Member> listed = members(schemas, names);
    JsonSyntax::MoreMembers more =
        more_members(schemas, listed, names.value_or(Strings(Conjunction(budget_))));
    const bool open = !more.kinds.empty();

    const Counts counts = schemas.counts(&Schema::property_count);
    const std::size_t required = std::ranges::count(listed, true, &JsonSyntax::Member::required);
    if (counts.most < std::max<std::size_t>(required, counts.least)) return choice({});
    if (counts.least > std::max<std::size_t>(required, 1)) {
      schemas.parts()[0]->cannot_enforce(
          "minProperties is enforced only up to 1, or the number of required properties");
    }
    if (counts.most != kUnbounded && required < listed.size() &&
        (open || counts.most < listed.size()))
      schemas.parts()[0]->cannot_enforce("maxProperties is not enforced on optional properties");

    if (counts.most != kUnbounded)
      more.most = counts.most - std::min<std::size_t>(counts.most, listed.size());
    return json_.object(listed, open ? std::optional(more) : std::nullopt, counts.least == 0);
  }

  Rules& rules_;
  SchemaMemo& memo_;
  Budget& budget_;
  JsonSyntax json_;
  Exclusions exclusions_;
  std::map<Conjunction, RuleId> known_;
  std::vector<std::pair<const Conjunction*, RuleId>> undefined_;
  std::map<Numbers, Expr> numbers_;
};

}  // namespace

RuleId compile_schema(std::string_view text, bool strict, Rules& rules, SchemaMemo& memo,
                      Types types) {
  const std::deque<Schema> schemas = parse_schemas(text, strict, rules.budget(), memo);
  const Schema of_types{.strict = strict, .constrains = types != kAnyType, .types = types};
  Conjunction root(rules.budget());
  root.add(&schemas.front());
  root.add(&of_types);
  return SchemaCompiler(rules, memo).compile(root);
}

}  // namespace godwit::grammar
