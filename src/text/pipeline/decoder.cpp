#include "text/pipeline/decoder.hpp"

#include <utility>

#include "base/ascii.hpp"
#include "text/pipeline/byte_letters.hpp"
#include "text/pipeline/regex_syntax.hpp"

namespace godwit::pipeline {
namespace {

/// The byte of a token such as <0xE4>. Any other stays as it is.
std::string fallback_byte(const std::string& token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return token;
  const std::optional<int> byte = parse_within(token.substr(3, 2), 0, 255, 16);
  return byte ? std::string(1, static_cast<char>(*byte)) : token;
}

}  // namespace

std::string Margins::trim(std::string_view text) const {
  if (content.empty()) return std::string(text);
  for (int i = 0; i < start && text.starts_with(content); ++i) text.remove_prefix(content.size());
  for (int i = 0; i < stop && text.ends_with(content); ++i) text.remove_suffix(content.size());
  return std::string(text);
}

Decoder::Decoder(const nlohmann::json& file, const Preparation& preparation,
                 const Bpe::Options& model) {
  const auto steps = Component::all_in(field(file, "decoder"), "decoder", "decoders");
  for (const Component& step : steps) add(step);
  if (steps.empty()) add_inverse_of(preparation, model);
}

std::string Decoder::piece(std::string spelling) const {
  for (const auto& step : steps_) {
    // The caller refuses such a piece, which further replacements could make far longer.
    if (spelling.size() > 4 * Vocabulary::kMaxPieceBytes) break;
    spelling = step(spelling);
  }
  return spelling;
}

void Decoder::add(const Component& step) {
  const std::string type = step.type();
  if (type == "ByteLevel") {
    add_byte_letters();
    fused_ = true;
  } else if (type == "Fuse") {
    fused_ = true;
  } else if (type == "ByteFallback") {
    steps_.emplace_back(fallback_byte);
  } else if (type == "Metaspace") {
    add_replace(literal_regex(step.text("replacement", "\u2581")), " ");
    if (step.text("prepend_scheme") != "never" && step.flag("add_prefix_space", true))
      margins_.start = 1;
  } else if (type == "Replace") {
    add_replace(step.pattern(), step.text("content"));
  } else if (type == "Strip") {
    const Margins margins{step.text("content", " "), step.count("start"), step.count("stop")};
    if (fused_) {
      margins_ = margins;
    } else {
      steps_.emplace_back([margins](const std::string& token) { return margins.trim(token); });
    }
  } else if (type == "BPEDecoder") {
    add_word_ends(step.text("suffix", "</w>"));
  } else if (type == "WordPiece") {
    add_word_starts(step.text("prefix", "##"));
    if (step.flag("cleanup", true)) add_replace(compile_regex(" (?=[.?!,]|n't|'m|'s|'ve|'re)"), "");
  } else {
    step.refuse();
  }
}

void Decoder::add_inverse_of(const Preparation& preparation, const Bpe::Options& model) {
  // Where the spaces are lost, only a prefix or suffix can tell where the words end. Failing that,
  // the `tokenizers` package puts a space between all tokens.
  const bool spaces_lost = preparation.drops_spaces && preparation.space_mark.empty();
  if (preparation.byte_level) add_byte_letters();
  if (model.byte_fallback) steps_.emplace_back(fallback_byte);
  if (!model.prefix.empty() && (!spaces_lost || !model.suffix.empty()))
    add_replace(literal_regex(model.prefix), "");
  if (!model.suffix.empty()) {
    spaces_lost ? add_word_ends(model.suffix) : add_replace(literal_regex(model.suffix), "");
  } else if (spaces_lost &&
             (!model.prefix.empty() || !(preparation.byte_level || model.byte_fallback))) {
    add_word_starts(model.prefix);
  }
  if (!preparation.space_mark.empty()) add_replace(literal_regex(preparation.space_mark), " ");
  if (preparation.adds_space) margins_.start = 1;
}

void Decoder::add_replace(Regex pattern, std::string content) {
  steps_.emplace_back(
      [pattern = std::move(pattern), content = std::move(content)](const std::string& token) {
        return replace_all(pattern, token, content);
      });
}

void Decoder::add_byte_letters() {
  // Outside the alphabet, a token stands for itself.
  steps_.emplace_back(
      [](const std::string& token) { return from_byte_letters(token).value_or(token); });
  byte_level_ = true;
}

void Decoder::add_word_starts(std::string prefix) {
  steps_.emplace_back([prefix = std::move(prefix)](const std::string& token) {
    const bool continues = !prefix.empty() && token.starts_with(prefix);
    return continues ? token.substr(prefix.size()) : ' ' + token;
  });
  margins_.start = 1;
}

void Decoder::add_word_ends(std::string_view suffix) {
  add_replace(literal_regex(suffix), " ");
  margins_.stop = 1;
}

}  // namespace godwit::pipeline
