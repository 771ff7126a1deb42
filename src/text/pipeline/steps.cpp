#include "text/pipeline/steps.hpp"

#include <utility>

#include "base/error.hpp"

namespace godwit::pipeline {
namespace {

/// Whether two neighbouring parts of a split text stay one word.
bool stay_joined(Delimiters delimiters, bool left_is_delimiter, bool right_is_delimiter) {
  switch (delimiters) {
    case Delimiters::MergedWithPrevious: return !left_is_delimiter && right_is_delimiter;
    case Delimiters::MergedWithNext: return left_is_delimiter && !right_is_delimiter;
    case Delimiters::Contiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

}  // namespace

TextStep split_step(Regex pattern, Delimiters delimiters, bool invert) {
  return [pattern = std::move(pattern), delimiters, invert](Word word, const WordSink& sink) {
    // The word that is being gathered, and whether its last part is a delimiter.
    std::size_t begin = 0;
    std::size_t end = 0;
    bool delimiter = false;
    const auto finish = [&] {
      if (!delimiter || delimiters != Delimiters::Removed) sink(word.part(begin, end));
      begin = end;
    };
    const auto add_part = [&](std::size_t part_end, bool matched) {
      if (!stay_joined(delimiters, delimiter, matched != invert)) finish();
      end = part_end;
      delimiter = matched != invert;
    };
    for (const Regex::Match match : pattern.find_all(word.text)) {
      if (end < match.begin) add_part(match.begin, false);
      add_part(match.end, true);
    }
    if (end < word.text.size()) add_part(word.text.size(), false);
    finish();
  };
}

TextStep rewrite_step(std::function<std::string(std::string_view)> rewrite) {
  return [rewrite = std::move(rewrite)](Word word, const WordSink& sink) {
    sink({rewrite(word.text), word.place});
  };
}

TextStep replace_step(Regex pattern, std::string content) {
  return rewrite_step([pattern = std::move(pattern), content = std::move(content)](
                          std::string_view text) { return replace_all(pattern, text, content); });
}

TextStep prefix_step(std::string prefix, Prefixed words) {
  return [prefix = std::move(prefix), words](Word word, const WordSink& sink) {
    const bool as_it_is = word.place == Word::Place::Continuation ||
                          (words != Prefixed::All && word.text.starts_with(prefix)) ||
                          (words == Prefixed::FirstWithoutIt && word.place != Word::Place::Start);
    as_it_is ? sink(word) : sink({prefix + std::string(word.text), word.place});
  };
}

std::string replace_all(const Regex& pattern, std::string_view text, std::string_view content) {
  std::string result;
  std::size_t done = 0;
  for (const Regex::Match match : pattern.find_all(text)) {
    result.append(text.substr(done, match.begin - done)).append(content);
    done = match.end;
  }
  return result.append(text.substr(done));
}

void StepRunner::run(std::span<const TextStep> steps, Word word, const WordSink& sink) {
  if (word.text.empty()) return;
  if (word.text.size() > bytes_left_) {
    fail(ErrorCode::InvalidArgument,
         "the tokenizer's normalizers make the text many times as long. Check its tokenizer.json.");
  }
  bytes_left_ -= word.text.size();
  if (steps.empty()) return sink(word);
  const auto rest = [&](Word next) { run(steps.subspan(1), next, sink); };
  steps.front()(word, std::cref(rest));
}

}  // namespace godwit::pipeline
