#include "cli/grammar_flags.hpp"

#include "cli/console.hpp"
#include "text/text_file.hpp"

namespace godwit::cli {
namespace {

/// `mark` is a character that inline text must contain, and that a mistyped file name is unlikely
/// to.
std::string text_or_file(const std::string& given, char mark) {
  std::error_code ignored;
  if (given.find(mark) != std::string::npos && !std::filesystem::exists(given, ignored))
    return given;
  return read_text(*open_input(given));
}

}  // namespace

std::optional<Grammar> GrammarFlags::chosen() const {
  if (!kbnf.empty()) return Grammar{Grammar::Kind::Kbnf, text_or_file(kbnf, '='), start};
  if (!json_schema.empty()) return Grammar::json_schema(text_or_file(json_schema, '{'));
  if (!regex.empty()) return Grammar::regex(regex);
  return json ? std::optional(Grammar::json_object()) : std::nullopt;
}

void add_grammar_flags(Command command, GrammarFlags& flags) {
  const Flag json = command.toggle("--json", flags.json, "Answer with a JSON object");
  const Flag schema = command
                          .name("--json-schema", flags.json_schema,
                                "Answer with JSON that meets this schema: a file, or its text")
                          .excludes(json);
  const Flag regex = command.name("--regex", flags.regex, "Answer with a match of this pattern")
                         .excludes(json)
                         .excludes(schema);
  const Flag kbnf =
      command.name("--grammar", flags.kbnf, "Answer in this KBNF grammar: a file, or its text")
          .excludes(json)
          .excludes(schema)
          .excludes(regex);
  command.name("--grammar-start", flags.start, "The rule at which it begins").needs(kbnf);
}

}  // namespace godwit::cli
