#include "grammar/exclusions.hpp"

#include <algorithm>
#include <set>

#include "grammar/json_syntax.hpp"

namespace godwit::grammar {
namespace {

constexpr Types kNumbers = kInteger | kFraction;

Expr all_but(Expr text, const SymbolSet& characters) {
  return std::make_shared<Expression>(Expression{
      .kind = Expression::Kind::Except, .parts = {repeat(one_of(characters), 0), std::move(text)}});
}

}  // namespace

/// The ways in which a value that meets `context` can fail `excluded`.
class Exclusions::Contradictions {
 public:
  Contradictions(Exclusions& owner, const Conjunction& context, const Schema& excluded, int depth)
      : complete(!excluded.approximate),
        owner_(owner),
        context_(context),
        excluded_(excluded),
        types_(context.meant_types()),
        depth_(depth) {
    if ((types_ & kObject) != 0 && add_objects()) return;
    add("type", ~excluded.types, [](Schema&) {});
    for (std::size_t i = 0; i < excluded.enums.size(); ++i) add_other_values(i);
    add_numbers();
    add_strings();
    add_arrays();
    for (const Schema* part : excluded.all_of) ways.push_back(owner.negation(part));
    for (std::size_t i = 0; i < excluded.alternatives.size(); ++i) {
      const Schema::Alternatives& alternatives = excluded.alternatives[i];
      add(fmt::format("anyOf {}", i), kAnyType,
          [&](Schema& way) { way.excluded = alternatives.options; });
      if (alternatives.exclusive) complete = false;  // Two of its options could be met.
    }
  }

  std::vector<const Schema*> ways;
  bool complete;  ///< Whether there are no others.

 private:
  void add(const std::string& name, Types types, const std::function<void(Schema&)>& fill) {
    if ((types & types_) != 0) ways.push_back(owner_.derive(excluded_, name, types & types_, fill));
  }

  void lack_ways_for(Types types) { complete = complete && (types & types_) == 0; }

  void add_counts(Types type, Counts Schema::* keywords) {
    const Counts counts = excluded_.*keywords;
    const auto add_range = [&](const char* name, Counts range) {
      add(name, type, [&](Schema& way) {
        way.*keywords = range;
        way.shapes = type & kArray;
      });
    };
    if (counts.least > 0) add_range("fewer", {.most = counts.least - 1});
    if (counts.most != kUnbounded) add_range("more", {.least = counts.most + 1});
  }

  void add_other_values(std::size_t list) {
    const auto name = [&](const auto& part) { return fmt::format("enum {} {}", list, part); };
    Types listed = 0;
    std::vector<Expr> strings;
    std::map<double, std::string> numbers;
    std::set<std::string> booleans{"false", "true"};
    for (const Constant& value : excluded_.enums[list]) {
      owner_.budget_.spend(16 + value.text.size());
      listed |= (value.type & kNumbers) != 0 ? kNumbers : value.type;
      if (value.type == kString) strings.push_back(exactly(value.text));
      if (value.type == kBoolean) booleans.erase(value.text);
      if ((value.type & kNumbers) != 0) numbers[value.number] = value.identity;
    }
    add(name("type"), ~listed, [](Schema&) {});
    lack_ways_for(listed & (kArray | kObject));
    add(name("string"), listed & kString,
        [&](Schema& way) { way.patterns = {all_but(choice(strings), SymbolSet::characters())}; });
    for (const std::string& word : booleans) {
      add(name(word), listed & kBoolean,
          [&](Schema& way) { way.enums = {{{.type = kBoolean, .text = word, .identity = word}}}; });
    }
    std::vector<Bound> gap;
    const auto add_gap = [&](const std::string& end) {
      add(name(end), listed & kNumbers, [&](Schema& way) { way.numbers.bounds = gap; });
    };
    for (const auto& [value, digits] : numbers) {
      gap.push_back({value, digits, true, true});
      add_gap(digits);
      gap = {{value, digits, false, true}};
    }
    add_gap("above");
  }

  void add_numbers() {
    const Numbers& numbers = excluded_.numbers;
    for (std::size_t i = 0; i < numbers.bounds.size(); ++i) {
      const Bound& bound = numbers.bounds[i];
      add(fmt::format("bound {}", i), kNumbers, [&](Schema& way) {
        way.numbers.bounds = {{bound.value, bound.decimal, !bound.upper, !bound.exclusive}};
      });
    }
    for (const Divisor& divisor : numbers.divisors) {
      add("multipleOf", kNumbers,
          [&](Schema& way) { way.numbers.divisors = {{divisor.units, divisor.decimals, true}}; });
    }
  }

  void add_strings() {
    add_counts(kString, &Schema::length);
    if (excluded_.approximate) return;
    // Dialects of regexes agree on what does not match only within ASCII.
    for (const Expr& pattern : excluded_.patterns) {
      add("pattern", kString, [&](Schema& way) { way.patterns = {all_but(pattern, {' ', '~'})}; });
    }
  }

  void add_arrays() {
    add_counts(kArray, &Schema::item_count);
    std::vector<const Schema*> items = excluded_.prefix_items;
    if (excluded_.items != nullptr) {
      items.push_back(excluded_.items);
      lack_ways_for(kArray);  // A later item could fail too.
    }
    for (std::size_t i = 0; i < items.size() && (types_ & kArray) != 0; ++i) {
      if (!can_fail(context_.item(i), items[i])) continue;
      add(fmt::format("item {}", i), kArray, [&](Schema& way) {
        way.item_count.least = i + 1;
        way.prefix_items.resize(i);
        way.prefix_items.push_back(owner_.negation(items[i]));
        way.shapes = kArray;
      });
    }
  }

  /// Returns true if every object that is generated fails already, so that one way is enough.
  bool add_objects() {
    std::set<std::string_view> names;
    for (const std::string* name : context_.property_names()) names.insert(*name);
    const bool closed = context_.is_closed();
    for (const std::string& name : excluded_.required) {
      const bool settled = closed && types_ == kObject && !names.contains(name);
      if (settled) ways.clear();
      add("without " + name, kObject, [&](Schema& way) { way.forbid_property(name); });
      if (settled) return true;
    }
    // A property that only the excluded schema lists is not made up in order to be wrong.
    for (const std::string& name : excluded_.property_order) {
      if (!closed) names.insert(name);
      complete = complete && names.contains(name);
    }
    const bool patterned = !excluded_.pattern_properties.empty();
    for (const std::string_view each : names) {
      const std::string name(each);
      const auto listed = excluded_.properties.find(name);
      const Schema* value = listed != excluded_.properties.end() ? listed->second
                            : patterned                          ? nullptr
                                                                 : excluded_.additional;
      if (value == nullptr || !can_fail(context_.property(name), value)) continue;
      add("with " + name, kObject,
          [&](Schema& way) { way.require_property(name, owner_.negation(value)); });
    }
    complete = complete && !patterned && excluded_.property_names == nullptr &&
               excluded_.property_count == Counts() && (closed || excluded_.additional == nullptr);
    return false;
  }

  bool can_fail(Conjunction part, const Schema* schema) {
    part.add(owner_.negation(schema));
    return !owner_.is_empty(part, depth_);
  }

  Exclusions& owner_;
  const Conjunction& context_;
  const Schema& excluded_;
  Types types_;
  int depth_;
};

const Schema* Exclusions::derive(const Schema& source, const std::string& name, Types types,
                                 const std::function<void(Schema&)>& fill) {
  budget_.spend(64 + name.size());
  const auto [entry, added] = derived_.try_emplace({&source, fmt::format("{} {}", types, name)});
  if (added) {
    budget_.spend(kMostCompileSteps / kMostSubschemas / 2);
    entry->second = {
        .place = source.place, .strict = source.strict, .constrains = true, .types = types};
    fill(entry->second);
  }
  return &entry->second;
}

const Schema* Exclusions::negation(const Schema* schema) {
  return derive(*schema, "not", kAnyType, [&](Schema& way) {
    Conjunction(budget_).add(schema);  // Refuses references that go round in a loop.
    way.excluded = {schema};
  });
}

bool Exclusions::is_empty(const Conjunction& schemas, int depth) {
  if (schemas.is_plainly_empty()) return true;
  if (depth == 0) return false;
  const auto branches = split(schemas, depth - 1);
  return branches && std::ranges::all_of(*branches, [&](const Conjunction& branch) {
           return is_empty(branch, depth - 1);
         });
}

std::optional<std::vector<Conjunction>> Exclusions::split(const Conjunction& schemas, int depth) {
  if (auto options = schemas.split([&](const Schema* other) { return negation(other); }))
    return options;
  const Schema* excluded = schemas.next_excluded();
  if (excluded == nullptr) return std::nullopt;
  if (schemas.excluding_by(excluded).is_plainly_empty())
    return std::vector{schemas.excluding_by(nullptr)};

  const Contradictions contradictions(*this, schemas, *excluded, depth);
  std::vector<Conjunction> branches;
  for (const Schema* way : contradictions.ways) {
    Conjunction branch = schemas.excluding_by(way);
    if (!branch.is_plainly_empty()) branches.push_back(std::move(branch));
  }
  if (!branches.empty() || contradictions.complete) return branches;
  excluded->cannot_enforce(
      "this option of a oneOf may overlap another, and the two cannot be kept apart");
  return std::vector{schemas.excluding_by(nullptr)};
}

}  // namespace godwit::grammar
