#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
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
  /// `negation` gives the schema that excludes another option of a oneOf.
  [[nodiscard]] std::optional<std::vector<Conjunction>> split(
      const std::function<const Schema*(const Schema*)>& negation) const;
  /// The first of the parts' excluded schemas that is yet to be dealt with, or null.
  [[nodiscard]] const Schema* next_excluded() const;
  /// Deals with that one by adding a schema that contradicts it. Null adds nothing.
  [[nodiscard]] Conjunction excluding_by(const Schema* contradiction) const;
  /// Whether no value can meet it, by its own keywords or those of what it requires.
  [[nodiscard]] bool is_plainly_empty(int depth = kProofDepth) const;

  [[nodiscard]] Types types() const;
  /// A schema that lists properties or items, and names no type, means an object or an array.
  [[nodiscard]] Types meant_types() const;
  /// Whether an object gets only the properties that are listed or required, or match a pattern.
  [[nodiscard]] bool is_closed() const;
  /// The listed properties in their order, and then those that are only required.
  [[nodiscard]] std::vector<const std::string*> property_names() const;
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
    return std::tie(parts_, chosen_, refuted_) <
           std::tie(other.parts_, other.chosen_, other.refuted_);
  }

 private:
  /// How deep into required properties and alternatives a proof looks.
  static constexpr int kProofDepth = 6;

  void gather(const Schema& schema);
  [[nodiscard]] bool has_no_string() const;

  Budget* budget_;
  std::vector<const Schema*> parts_;
  std::size_t chosen_ = 0;   ///< How many of the parts' alternatives have been decided, in order.
  std::size_t refuted_ = 0;  ///< The same for their excluded schemas.
};

}  // namespace godwit::grammar
