#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/pipeline/unicode_library.hpp"

// What happens to text before the tokenizer's model sees it. Every normalizer and pre-tokenizer is
// a list of these steps.

namespace godwit::pipeline {

/// A part of the text, as the steps so far have cut and rewritten it.
struct Word {
  enum class Place {
    Start,         ///< It begins a text.
    Continuation,  ///< It begins a text that follows other text, so nothing is put before it.
    Later,
  };

  std::string_view text;
  Place place = Place::Start;

  [[nodiscard]] Word part(std::size_t begin, std::size_t end) const {
    return {text.substr(begin, end - begin), begin == 0 ? place : Place::Later};
  }
};

/// The word's text lasts only for the call.
using WordSink = std::function<void(Word)>;
/// Turns one word into any number of them.
using TextStep = std::function<void(Word, const WordSink&)>;
using TextSteps = std::vector<TextStep>;

/// What becomes of the delimiters that a text is split at.
enum class Delimiters { Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous };

/// With `invert`, the delimiters are the text between the matches.
TextStep split_step(Regex pattern, Delimiters delimiters, bool invert = false);

TextStep rewrite_step(std::function<std::string(std::string_view)> rewrite);

TextStep replace_step(Regex pattern, std::string content);

/// Which words get a prefix.
enum class Prefixed { All, AllWithoutIt, FirstWithoutIt };

TextStep prefix_step(std::string prefix, Prefixed words);

std::string replace_all(const Regex& pattern, std::string_view text, std::string_view content);

/// Runs steps on the parts of one text. Throws InvalidArgument if they make it grow beyond reason,
/// as a few replacements in a row can.
class StepRunner {
 public:
  explicit StepRunner(std::string_view text)
      : bytes_left_((std::uint64_t{text.size()} + 16) * 256) {}

  /// Empty words are dropped.
  void run(std::span<const TextStep> steps, Word word, const WordSink& sink);

 private:
  std::uint64_t bytes_left_;
};

}  // namespace godwit::pipeline
