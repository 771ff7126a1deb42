#include "text/pipeline/preparation.hpp"

#include <map>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "text/pipeline/byte_letters.hpp"
#include "text/pipeline/component.hpp"
#include "text/pipeline/regex_syntax.hpp"
#include "text/unicode.hpp"

namespace godwit::pipeline {
namespace {

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// With all of ASCII's, some of which are symbols to Unicode.
constexpr std::string_view kPunctuation = R"([\p{P}$+<=>^`|~])";
/// The ideographs that BERT sets apart.
constexpr std::string_view kBertIdeographs =
    R"([\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F})"
    R"(\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";

TextStep normal_form_step(NormalForm form) {
  return rewrite_step([form](std::string_view text) { return normalize(text, form); });
}

TextStep strip_step(bool left, bool right) {
  return [left, right](Word word, const WordSink& sink) {
    if (left) word = word.part(word.text.size() - trim_start(word.text).size(), word.text.size());
    if (right) word.text = trim_end(word.text);
    sink(word);
  };
}

/// Leaves one mark between two words, and no white space.
TextStep collapse_spaces_step(const std::string& mark) {
  return [mark, spaces = compile_regex(R"(\s+)")](Word word, const WordSink& sink) {
    std::string_view text = trim_end(word.text);
    if (word.place != Word::Place::Continuation) text = trim_start(text);
    std::string result;
    std::size_t done = 0;
    for (const auto [begin, end] : spaces.find_all(text)) {
      result += text.substr(done, begin - done);
      if (!text.substr(end).starts_with(mark)) result += mark;
      done = end;
    }
    sink({result.append(text.substr(done)), word.place});
  };
}

/// Puts a space on each side of every match.
TextStep set_apart_step(Regex pattern) {
  return rewrite_step([pattern = std::move(pattern)](std::string_view text) {
    std::string result;
    std::size_t done = 0;
    for (const auto [begin, end] : pattern.find_all(text)) {
      result +=
          fmt::format("{} {} ", text.substr(done, begin - done), text.substr(begin, end - begin));
      done = end;
    }
    return result.append(text.substr(done));
  });
}

Delimiters behavior_of(const Component& component) {
  static const std::map<std::string, Delimiters> known = {
      {"Removed", Delimiters::Removed},
      {"Isolated", Delimiters::Isolated},
      {"MergedWithPrevious", Delimiters::MergedWithPrevious},
      {"MergedWithNext", Delimiters::MergedWithNext},
      {"Contiguous", Delimiters::Contiguous}};
  const auto found = known.find(component.text("behavior", "Isolated"));
  if (found == known.end()) component.refuse("behavior");
  return found->second;
}

class PreparationReader {
 public:
  Preparation read(const nlohmann::json& file) && {
    for (const Component& next :
         Component::all_in(field(file, "normalizer"), "normalizer", "normalizers"))
      add_normalizer(next);
    result_.normalizers = std::exchange(steps_, {});

    for (const Component& next :
         Component::all_in(field(file, "piece_normalizer"), "piece normalizer", "normalizers"))
      add_piece_normalizer(next);
    for (const Component& next :
         Component::all_in(field(file, "pre_tokenizer"), "pre-tokenizer", "pretokenizers"))
      add_pre_tokenizer(next);
    if (Component(file.at("model"), "model").flag("byte_level")) add_byte_letters();
    result_.pre_tokenizers = std::move(steps_);
    return std::move(result_);
  }

 private:
  void add(TextStep step) { steps_.push_back(std::move(step)); }

  void add_replace(std::string_view regex, const std::string& content) {
    add(replace_step(compile_regex(regex), content));
  }

  void add_split(std::string_view regex, Delimiters delimiters, bool invert = false) {
    add(split_step(compile_regex(regex), delimiters, invert));
    result_.drops_spaces |= delimiters == Delimiters::Removed;
  }

  void add_byte_letters() {
    add(rewrite_step(to_byte_letters));
    result_.byte_level = true;
  }

  void add_normalizer(const Component& step) {
    static const std::map<std::string, NormalForm> forms = {{"NFC", NormalForm::Nfc},
                                                            {"NFD", NormalForm::Nfd},
                                                            {"NFKC", NormalForm::Nfkc},
                                                            {"NFKD", NormalForm::Nfkd}};
    const std::string type = step.type();
    if (forms.contains(type)) {
      add(normal_form_step(forms.at(type)));
    } else if (type == "Lowercase") {
      add(rewrite_step(to_lowercase));
    } else if (type == "Strip") {
      add(strip_step(step.flag("strip_left", true), step.flag("strip_right", true)));
    } else if (type == "StripAccents") {
      add_replace(R"(\p{M})", "");
    } else if (type == "Replace") {
      const Regex pattern = step.pattern();
      add(replace_step(pattern, step.text("content")));
      if (step.text("content") == "\u2581" && !pattern.find_all(" ").empty())
        result_.space_mark = "\u2581";
    } else if (type == "Prepend") {
      add(prefix_step(step.text("prepend"), Prefixed::All));
      result_.adds_space = true;
    } else if (type == "ByteLevel") {
      add_byte_letters();
    } else if (type == "Nmt") {
      add_replace(R"([\x01-\x08\x0B\x0E-\x1F\x7F\x8F\x9F])", "");
      add_replace(R"([\t\n\f\r\u1680\u200B-\u200F\u2028\u2029\u2581\uFEFF\uFFFD])", " ");
    } else if (type == "BertNormalizer") {
      add_bert_normalizer(step);
    } else {
      step.refuse();
    }
  }

  void add_bert_normalizer(const Component& step) {
    if (step.flag("clean_text", true)) {
      add_replace(R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\uFFFD])", "");
      add_replace(R"(\s)", " ");
    }
    if (step.flag("handle_chinese_chars", true))
      add(set_apart_step(compile_regex(kBertIdeographs)));
    const bool lowercase = step.flag("lowercase", true);
    if (step.flag("strip_accents", lowercase)) {
      add(normal_form_step(NormalForm::Nfd));
      add_replace(R"(\p{Mn})", "");
    }
    if (lowercase) add(rewrite_step(to_lowercase));
  }

  /// Version 2.0 of the format has these in place of options of ByteLevel and Metaspace.
  void add_piece_normalizer(const Component& step) {
    if (step.type() == "PrefixSpace") return add(prefix_step(" ", Prefixed::AllWithoutIt));
    if (step.type() != "Metaspace") step.refuse();
    const std::string spaces = step.text("whitespace_match", "only_space");
    if (spaces == "any_unicode") {
      add(collapse_spaces_step(step.text("replacement", "\u2581")));
    } else if (spaces != "only_space") {
      step.refuse("whitespace_match");
    }
    add_space_marks(step, "prepend");
  }

  void add_space_marks(const Component& step, const char* scheme_key) {
    result_.space_mark = step.text("replacement", "\u2581");
    add_replace(" ", result_.space_mark);
    const std::string scheme = step.text(scheme_key, "always");
    if (scheme == "never" || !step.flag("add_prefix_space", true)) return;
    if (scheme != "always" && scheme != "first") step.refuse(scheme_key);
    add(prefix_step(result_.space_mark,
                    scheme == "first" ? Prefixed::FirstWithoutIt : Prefixed::AllWithoutIt));
    result_.adds_space = true;
  }

  void add_pre_tokenizer(const Component& step) {
    const std::string type = step.type();
    if (type == "ByteLevel") {
      if (step.flag("add_prefix_space")) add(prefix_step(" ", Prefixed::AllWithoutIt));
      if (step.flag("use_regex", true)) add_split(kGpt2Words, Delimiters::Isolated);
      add_byte_letters();
    } else if (type == "Metaspace") {
      add_space_marks(step, "prepend_scheme");
      if (step.flag("split", true))
        add(split_step(literal_regex(result_.space_mark), Delimiters::MergedWithNext));
    } else if (type == "Split") {
      add_file_split(step.pattern(), behavior_of(step), step.flag("invert"));
    } else if (type == "CharDelimiterSplit") {
      add_file_split(literal_regex(step.text("delimiter")), Delimiters::Removed, false);
    } else if (type == "Whitespace") {
      add_split(R"(\w+|[^\w\s]+)", Delimiters::Removed, true);
    } else if (type == "WhitespaceSplit") {
      add_split(R"(\s+)", Delimiters::Removed);
    } else if (type == "BertPreTokenizer") {
      add_split(R"(\s+)", Delimiters::Removed);
      add_split(kPunctuation, Delimiters::Isolated);
    } else if (type == "Punctuation") {
      add(split_step(compile_regex(kPunctuation), behavior_of(step)));
    } else if (type == "Digits") {
      add_split(step.flag("individual_digits") ? R"(\p{N})" : R"(\p{N}+)", Delimiters::Isolated);
    } else if (type == "FixedLength") {
      add_split(fmt::format(R"([\s\S]{{1,{}}})", step.count("length", 5)), Delimiters::Isolated);
    } else {
      step.refuse();
    }
  }

  void add_file_split(Regex pattern, Delimiters delimiters, bool invert) {
    const bool space_is_delimiter = pattern.find_all(" ").empty() == invert;
    result_.drops_spaces |= delimiters == Delimiters::Removed && space_is_delimiter;
    add(split_step(std::move(pattern), delimiters, invert));
  }

  Preparation result_;
  TextSteps steps_;
};

}  // namespace

Preparation read_preparation(const nlohmann::json& file) { return PreparationReader().read(file); }

}  // namespace godwit::pipeline
