#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "grammar/limits.hpp"
#include "grammar/schema.hpp"

namespace godwit::grammar {

/// The schemas that one value must meet together: one of its own, and those that allOf, $ref and
/// the chosen alternatives bring in.
class Conjunction {
 public:
  explicit Conjunction(Budget& budget) : budget_(&budget) {}

  /// Null adds nothing.
  void add(const Schema* schema);

  /// The schemas that constrain the value, in the order in which they were added.
  [[nodiscard]] const std::vector<const Schema*>& parts() const { return parts_; }

  /// If an anyOf or oneOf is still undecided, returns a conjunction for each option of the first.
  [[nodiscard]] std::optional<std::vector<Conjunction>> split() const;

  [[nodiscard]] Types types() const;
  /// The values of the right types that all its enums share, if it has any enum.
  [[nodiscard]] std::optional<std::vector<const Constant*>> constants() const;
  [[nodiscard]] Counts counts(Counts Schema::* keywords) const;
  [[nodiscard]] Numbers numbers() const;
  [[nodiscard]] std::vector<Expr> patterns() const;

  [[nodiscard]] Conjunction item(std::size_t index) const;
  [[nodiscard]] Conjunction property(const std::string& name) const;
  /// The conjunction of one keyword's subschemas over all parts.
  [[nodiscard]] Conjunction all(const Schema* Schema::* keyword) const;

  bool operator<(const Conjunction& other) const {
    return parts_ != other.parts_ ? parts_ < other.parts_ : chosen_ < other.chosen_;
  }

 private:
  void gather(const Schema& schema);
  /// Whether no value can meet it, by its types and constants or those of required properties.
  [[nodiscard]] bool is_plainly_empty(int depth) const;

  Budget* budget_;
  std::vector<const Schema*> parts_;
  std::size_t chosen_ = 0;  ///< How many of the parts' alternatives have been decided, in order.
};

}  // namespace godwit::grammar
