// Answers each line of standard input with a line, for the Python tests. Texts are in hex.
//
//   kbnf TEXT, regex TEXT, schema TEXT   compiles it and starts an answer
//   start                                starts another
//   mask                                 the words of the mask
//   accept ID                            "complete" or "unfinished"
//   check TEXT                           whether the masks let it be a whole answer
//
// The argument is a vocabulary's file. Without one it is World's.

#include <iostream>
#include <string>

#include "base/file_source.hpp"
#include "grammar/grammar_cache.hpp"

namespace godwit::grammar {
namespace {

std::string from_hex(const std::string& hex) {
  std::string text;
  for (std::size_t at = 0; at < hex.size(); at += 2) {
    text += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  }
  return text;
}

class Probe {
 public:
  explicit Probe(std::shared_ptr<const Tokenizer> tokenizer) : tokenizer_(std::move(tokenizer)) {}

  std::string answer(const std::string& command, const std::string& argument) {
    if (command == "accept")
      return cursor_->accept(std::stoi(argument)) ? "complete" : "unfinished";
    if (command == "check") return check(from_hex(argument));
    if (command == "mask") {
      const auto mask = cursor_->allowed();
      std::string words;
      for (const std::uint32_t word : *mask) words += fmt::format("{} ", word);
      return words;
    }
    if (command != "start") {
      const auto make = command == "kbnf"    ? Grammar::kbnf
                        : command == "regex" ? Grammar::regex
                                             : Grammar::json_schema;
      grammar_ = GrammarCache::shared().get(tokenizer_, {.answer = make(from_hex(argument))});
    }
    cursor_ = grammar_->start();
    return "ok";
  }

 private:
  std::string check(const std::string& text) {
    cursor_ = grammar_->start();
    const auto allows = [&](TokenId token) {
      return ((*cursor_->allowed())[token / 32] >> (token % 32) & 1) != 0;
    };
    bool ended = false;
    for (const TokenId token : tokenizer_->encode(text)) {
      if (ended || !allows(token)) return "refused";
      ended = cursor_->accept(token);
    }
    return ended || allows(*tokenizer_->end_of_text()) ? "complete" : "unfinished";
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::shared_ptr<const Constraint> grammar_;
  std::unique_ptr<Constraint::Cursor> cursor_;
};

}  // namespace
}  // namespace godwit::grammar

int main(int argc, char** argv) try {
  using namespace godwit;
  grammar::Probe probe(argc > 1 ? load_tokenizer(*file_source(argv[1])) : world_tokenizer());
  for (std::string command, argument;
       std::getline(std::cin, command, ' ') && std::getline(std::cin, argument);) {
    try {
      std::cout << probe.answer(command, argument) << '\n';
    } catch (const Error& error) {
      std::cout << "error " << error.what() << '\n';
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
