#include "grammar/conjunction.hpp"

#include <algorithm>
#include <set>
#include <string_view>

#include "grammar/scanner.hpp"

namespace godwit::grammar {
namespace {

constexpr std::size_t kComparedBytesPerStep = 64;

/// Whether `schema` leads back to `target`, or into any other cycle, without consuming a value.
bool loops(const Schema& schema, const Schema* target, int depth, Budget& budget) {
  budget.spend(4);
  const auto leads_back = [&](const Schema* next) {
    return next == target || depth == kMostNesting || loops(*next, target, depth + 1, budget);
  };
  return std::ranges::any_of(schema.all_of, leads_back) ||
         std::ranges::any_of(schema.alternatives, [&](const Schema::Alternatives& each) {
           return std::ranges::any_of(each.options, leads_back);
         });
}

/// The anyOf or oneOf that follows the first `chosen`, or null.
const Schema::Alternatives* next_choice(const std::vector<const Schema*>& parts,
                                        std::size_t chosen) {
  for (const Schema* part : parts) {
    if (chosen < part->alternatives.size()) return &part->alternatives[chosen];
    chosen -= part->alternatives.size();
  }
  return nullptr;
}

}  // namespace

void Conjunction::add(const Schema* schema) {
  if (!schema) return;
  if (loops(*schema, schema, 0, *budget_)) {
    schema->refuse(ErrorCode::InvalidArgument,
                   fmt::format("its references go round in a loop, or on for more than {} steps, "
                               "without entering a property or an item",
                               kMostNesting));
  }
  gather(*schema);
}

void Conjunction::gather(const Schema& schema) {
  budget_->spend(8 + parts_.size());
  if (schema.constrains && std::ranges::find(parts_, &schema) == parts_.end()) {
    parts_.push_back(&schema);
  }
  for (const Schema* part : schema.all_of) gather(*part);
}

std::optional<std::vector<Conjunction>> Conjunction::split(
    const std::function<const Schema*(const Schema*)>& negation) const {
  const Schema::Alternatives* alternatives = next_choice(parts_, chosen_);
  if (!alternatives) return std::nullopt;
  const std::vector<const Schema*>& options = alternatives->options;
  std::vector<Conjunction> branches(options.size(), *this);
  for (std::size_t i = 0; i < options.size(); ++i) {
    branches[i].gather(*options[i]);
    ++branches[i].chosen_;
    for (std::size_t j = 0; alternatives->exclusive && j < i; ++j) {
      Conjunction both = branches[j];
      both.gather(*options[i]);
      if (both.is_plainly_empty()) continue;
      branches[i].gather(*negation(options[j]));
      branches[j].gather(*negation(options[i]));
    }
  }
  return branches;
}

const Schema* Conjunction::next_excluded() const {
  std::size_t skipped = refuted_;
  for (const Schema* part : parts_) {
    if (skipped < part->excluded.size()) return part->excluded[skipped];
    skipped -= part->excluded.size();
  }
  return nullptr;
}

Conjunction Conjunction::excluding_by(const Schema* contradiction) const {
  Conjunction branch = *this;
  branch.add(contradiction);
  ++branch.refuted_;
  return branch;
}

bool Conjunction::has_no_string() const {
  const Counts length = counts(&Schema::length);
  if (length.least > length.most) return true;
  const std::vector<Expr> all = patterns();
  if (all.size() < 2) return false;
  Dfa common = determinize(all[0], *budget_);
  for (std::size_t i = 1; i < all.size(); ++i)
    common = intersect(common, determinize(all[i], *budget_), *budget_);
  return common.empty();
}

bool Conjunction::is_plainly_empty(int depth) const {
  Types left = types();
  if (const auto values = constants(); left == 0 || (values && values->empty())) return true;
  if (numbers().plainly_empty()) left &= ~(kInteger | kFraction);
  if (const Counts items = counts(&Schema::item_count); items.least > items.most) left &= ~kArray;
  if (left == 0 || (left == kString && has_no_string())) return true;
  if (depth == 0) return false;
  const auto lacks_one = [&](const Schema* part) {
    return std::ranges::any_of(part->required, [&](const std::string& name) {
      return property(name).is_plainly_empty(depth - 1);
    });
  };
  if (left == kObject && std::ranges::any_of(parts_, lacks_one)) return true;
  const Schema::Alternatives* alternatives = next_choice(parts_, chosen_);
  return alternatives && std::ranges::all_of(alternatives->options, [&](const Schema* option) {
           Conjunction branch = *this;
           branch.gather(*option);
           ++branch.chosen_;
           return branch.is_plainly_empty(depth - 1);
         });
}

Types Conjunction::types() const {
  Types types = kAnyType;
  for (const Schema* part : parts_) types &= part->types;
  return types;
}

Types Conjunction::meant_types() const {
  Types implied = 0;
  for (const Schema* part : parts_) {
    if (part->lists_properties || !part->pattern_properties.empty()) implied |= kObject;
    if (part->items || !part->prefix_items.empty()) implied |= kArray;
  }
  return types() == kAnyType && implied != 0 ? implied : types();
}

bool Conjunction::is_closed() const {
  const auto lists = [](const Schema* part) {
    return part->lists_properties || !part->pattern_properties.empty();
  };
  return all(&Schema::additional).types() == 0 ||
         (std::ranges::any_of(parts_, lists) && std::ranges::none_of(parts_, &Schema::additional));
}

std::vector<const std::string*> Conjunction::property_names() const {
  std::vector<const std::string*> names;
  std::set<std::string_view> seen;
  for (const auto list : {&Schema::property_order, &Schema::required}) {
    for (const Schema* part : parts_) {
      for (const std::string& name : part->*list) {
        budget_->spend(8 * (8 + name.size()));
        if (seen.insert(name).second) names.push_back(&name);
      }
    }
  }
  return names;
}

std::optional<std::vector<const Constant*>> Conjunction::constants() const {
  std::optional<std::vector<const Constant*>> common;
  const Types allowed = types();
  for (const Schema* part : parts_) {
    for (const std::vector<Constant>& listed : part->enums) {
      budget_->spend(16 * listed.size());
      std::set<std::string_view> before;
      if (common) {
        for (const Constant* value : *common) before.insert(value->identity);
      }
      std::vector<const Constant*> kept;
      for (const Constant& value : listed) {
        budget_->spend(value.identity.size() / kComparedBytesPerStep);
        const bool shared = !common || before.contains(value.identity);
        if (shared && (value.type & allowed) != 0) kept.push_back(&value);
      }
      common = std::move(kept);
    }
  }
  return common;
}

Counts Conjunction::counts(Counts Schema::* keywords) const {
  Counts all;
  for (const Schema* part : parts_) {
    all = {std::max(all.least, (part->*keywords).least),
           std::min(all.most, (part->*keywords).most)};
  }
  return all;
}

Numbers Conjunction::numbers() const {
  Numbers all{.integers = (types() & kFraction) == 0};
  for (const Schema* part : parts_) {
    for (const Bound& bound : part->numbers.bounds) all.bounds.push_back(bound);
    for (const Divisor& divisor : part->numbers.divisors) all.divisors.push_back(divisor);
  }
  if ((types() & kInteger) == 0) all.divisors.push_back({.excluded = true});
  return all;
}

std::vector<Expr> Conjunction::patterns() const {
  std::vector<Expr> all;
  for (const Schema* part : parts_)
    all.insert(all.end(), part->patterns.begin(), part->patterns.end());
  return all;
}

Conjunction Conjunction::item(std::size_t index) const {
  Conjunction all(*budget_);
  budget_->spend(parts_.size());
  for (const Schema* part : parts_) {
    all.add(index < part->prefix_items.size() ? part->prefix_items[index] : part->items);
  }
  return all;
}

Conjunction Conjunction::property(const std::string& name) const {
  Conjunction all(*budget_);
  budget_->spend((8 + name.size() / kComparedBytesPerStep) * parts_.size());
  for (const Schema* part : parts_) {
    const auto listed = part->properties.find(name);
    bool described = listed != part->properties.end();
    if (described) all.add(listed->second);
    for (const auto& [names, schema] : part->pattern_properties) {
      budget_->spend(8 * (1 + name.size()));
      if (!names.matches(characters_of(name))) continue;
      all.add(schema);
      described = true;
    }
    if (!described) all.add(part->additional);
  }
  return all;
}

Conjunction Conjunction::all(const Schema* Schema::* keyword) const {
  Conjunction all(*budget_);
  for (const Schema* part : parts_) all.add(part->*keyword);
  return all;
}

}  // namespace godwit::grammar
