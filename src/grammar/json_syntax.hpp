#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "grammar/rules.hpp"
#include "grammar/schema.hpp"

namespace godwit::grammar {

/// JSON's punctuation, around values that the caller describes.
///
/// White space may follow an opening bracket, a comma or a colon, and precede a closing bracket. It
/// is one space, or a line break and an indentation, so a model cannot get lost in it.
class JsonSyntax {
 public:
  struct Member {
    std::string_view name;
    Expr value;
    bool required = true;
  };

  /// Members with names of the model's choice, after the listed ones.
  struct MoreMembers {
    std::vector<std::pair<Expr, Expr>> kinds;  ///< Each has its keys and its values.
    std::uint32_t most = kUnbounded;
  };

  explicit JsonSyntax(Rules& rules);

  /// `characters` is an expression or an automaton.
  template <class Text>
  Expr string(const Text& characters) {
    return sequence({literal("\""), rules_.write(characters, Writing::JsonString), literal("\"")});
  }
  Expr constant(const Constant& value);
  Expr array(std::span<const Expr> first_items, const Expr& later_item, Counts counts);
  Expr object(std::span<const Member> members, const std::optional<MoreMembers>& more = {},
              bool may_be_empty = true);

 private:
  [[nodiscard]] Expr enclose(std::string_view brackets, Expr inside, bool may_be_empty) const;

  Rules& rules_;
  Expr space_;
  Expr comma_;
  Expr colon_;
};

/// Exactly the characters of valid UTF-8.
Expr exactly(std::string_view text);

}  // namespace godwit::grammar
