#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "grammar/conjunction.hpp"

namespace godwit::grammar {

/// Keeps the options of a oneOf apart. A value fails a schema by contradicting any one of its
/// keywords, so each contradiction becomes a schema, and a branch, of its own. Where only some
/// contradictions can be written, fewer values are generated, and all are still valid.
class Exclusions {
 public:
  explicit Exclusions(Budget& budget) : budget_(budget) {}

  /// The branches of the first alternatives or exclusion that is undecided, if there is one.
  std::optional<std::vector<Conjunction>> split(const Conjunction& schemas, int depth = 2);

 private:
  class Contradictions;

  /// A schema for `source` that is the same at each call, so that recursive schemas come to an end.
  /// `fill` runs at the first.
  const Schema* derive(const Schema& source, const std::string& name, Types types,
                       const std::function<void(Schema&)>& fill);
  const Schema* negation(const Schema* schema);
  bool is_empty(const Conjunction& schemas, int depth);

  Budget& budget_;
  std::map<std::pair<const Schema*, std::string>, Schema> derived_;
};

}  // namespace godwit::grammar
