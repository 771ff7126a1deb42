#pragma once

#include <optional>
#include <string>

#include "cli/arguments.hpp"
#include "godwit/grammar.hpp"

namespace godwit::cli {

struct GrammarFlags {
  std::string kbnf, json_schema;  ///< A file, or the text itself.
  std::string regex;
  std::string start = Grammar().start;
  bool json = false;

  /// Reads the file, if there is one.
  [[nodiscard]] std::optional<Grammar> chosen() const;
};

void add_grammar_flags(Command command, GrammarFlags& flags);

}  // namespace godwit::cli
