#include "grammar/conjunction.hpp"

#include <algorithm>
#include <set>
#include <string_view>

namespace godwit::grammar {
namespace {

/// How deep into required properties and alternatives to look when proving the options of a oneOf
/// disjoint.
constexpr int kProofDepth = 6;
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

/// The anyOf or oneOf that follows the first `chosen`, and the schema that has it; or nulls.
std::pair<const Schema*, const Schema::Alternatives*> next_choice(
    const std::vector<const Schema*>& parts, std::size_t chosen) {
  for (const Schema* part : parts) {
    if (chosen < part->alternatives.size()) return {part, &part->alternatives[chosen]};
    chosen -= part->alternatives.size();
  }
  return {};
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

std::optional<std::vector<Conjunction>> Conjunction::split() const {
  const auto [part, alternatives] = next_choice(parts_, chosen_);
  if (!part) return std::nullopt;
  std::vector<Conjunction> branches;
  for (const Schema* option : alternatives->options) {
    for (std::size_t i = 0; alternatives->exclusive && i < branches.size(); ++i) {
      Conjunction both = branches[i];
      both.gather(*option);
      if (both.is_plainly_empty(kProofDepth)) continue;
      part->refuse(ErrorCode::Unsupported,
                   fmt::format("oneOf is enforced only where types, constants or a required "
                               "property tell its options apart, and options {} and {} may "
                               "overlap. Use anyOf",
                               i, branches.size()));
    }
    branches.push_back(*this);
    branches.back().gather(*option);
    ++branches.back().chosen_;
  }
  return branches;
}

bool Conjunction::is_plainly_empty(int depth) const {
  if (const auto values = constants(); types() == 0 || (values && values->empty())) return true;
  if (depth == 0) return false;
  const auto lacks_one = [&](const Schema* part) {
    return std::ranges::any_of(part->required, [&](const std::string& name) {
      return property(name).is_plainly_empty(depth - 1);
    });
  };
  if (types() == kObject && std::ranges::any_of(parts_, lacks_one)) return true;
  const Schema::Alternatives* alternatives = next_choice(parts_, chosen_).second;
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
    for (const std::uint32_t divisor : part->numbers.divisors) all.divisors.push_back(divisor);
  }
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
    all.add(listed != part->properties.end() ? listed->second : part->additional);
  }
  return all;
}

Conjunction Conjunction::all(const Schema* Schema::* keyword) const {
  Conjunction all(*budget_);
  for (const Schema* part : parts_) all.add(part->*keyword);
  return all;
}

}  // namespace godwit::grammar
