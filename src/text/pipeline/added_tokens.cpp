#include "text/pipeline/added_tokens.hpp"

#include <algorithm>

#include "text/pipeline/regex_syntax.hpp"
#include "text/unicode.hpp"

namespace godwit::pipeline {
namespace {

Vocabulary contents_of(const std::vector<AddedToken>& tokens) {
  Vocabulary contents;
  for (const AddedToken& token : tokens) contents.add(token.id, token.content);
  return contents;
}

bool touches_word(std::string_view before, std::string_view after) {
  static const Regex word_character = compile_regex(R"(\w)");
  std::size_t last = before.size() - std::min<std::size_t>(before.size(), 1);
  while (last > 0 && before.size() - last < 4 && (before[last] & 0xC0) == 0x80) --last;
  std::string neighbours(before.substr(last));
  if (!after.empty()) neighbours += after.substr(0, first_character(after).length);
  return !word_character.find_all(neighbours).empty();
}

}  // namespace

AddedTokens::AddedTokens(const std::vector<AddedToken>& tokens) : contents_(contents_of(tokens)) {
  for (const AddedToken& token : tokens) by_id_[token.id] = token;
}

void AddedTokens::cut_out(Word word, std::vector<TokenId>& tokens, const WordSink& between) const {
  const std::string_view text = word.text;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const PieceTrie::Match match = contents_.longest_prefix(text.substr(at));
    const std::size_t begin = at;
    at += std::max<std::size_t>(match.length, 1);
    if (match.length == 0) continue;
    const AddedToken& token = by_id_.at(match.token);
    if (token.single_word && touches_word(text.substr(0, begin), text.substr(at))) continue;

    // A token of spaces may lie within those that the token before it took.
    Word before = word.part(done, std::max(done, begin));
    if (token.lstrip) before.text = trim_end(before.text);
    between(before);
    tokens.push_back(token.id);
    done = std::max(done, at);
    if (token.rstrip) done = text.size() - trim_start(text.substr(done)).size();
  }
  between(word.part(done, text.size()));
}

}  // namespace godwit::pipeline
