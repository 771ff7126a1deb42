#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "base/integer.hpp"
#include "text/stop_set.hpp"
#include "text/tool_calls.hpp"
#include "text/utf8_stream.hpp"

namespace godwit {

/// How a prompt ends. A tag's final ">" is left to the model, since it merges into one token with
/// what follows.
enum class Opening {
  Plain,
  OpeningTag,  ///< "<think": the reply reasons until "</think>", and then answers.
  ClosingTag,  ///< "</think": it answers at once.
};

/// What the answers of one request share.
struct ReplyRules {
  /// `turn_ends` end a reply anywhere, and `stops` only once it has done reasoning.
  ReplyRules(Opening how, std::span<const std::string> turn_ends,
             std::span<const std::string> stops);

  Opening opening;
  StopSet in_reasoning;
  StopSet in_answer;
  std::set<TokenId> stop_tokens;
  int min_tokens = 0;                    ///< No stop string ends the reply within so many tokens.
  std::set<std::string> included_stops;  ///< The stop strings that stay in the text.
  bool includes_stop_tokens = false;
  bool trim_start = false;
  bool trim_end = false;
  std::optional<CallReader>
      calls;  ///< Set if the answer may be a tool call. Each answer copies it.
};

/// Turns the bytes of a reply's tokens into valid UTF-8 text. It finds the stop string, separates
/// reasoning, answer and tool call, and trims them. The joined pieces do not depend on how the
/// bytes were split, except that stops are ignored from the token after a tool call opens.
class ReplyStream {
 public:
  struct Text {
    std::string answer;
    std::string reasoning;
    ToolCall call;  ///< As Piece::tool_call.
  };

  explicit ReplyStream(std::shared_ptr<const ReplyRules> rules);

  /// The text that a token's bytes make final. Everything after a stop string is dropped.
  [[nodiscard]] Text push(std::string_view bytes, std::optional<TokenId> token = {});
  /// What was held back.
  [[nodiscard]] Text finish();

  /// Whether it has met a stop string or a stop token.
  [[nodiscard]] bool stopped() const { return stop_ != nullptr || met_stop_token_; }
  /// The stop string that was met, or null.
  [[nodiscard]] const std::string* stop() const { return stop_; }
  /// The number of bytes pushed, without a stop that is left out of the text.
  [[nodiscard]] std::size_t length() const { return length_; }
  [[nodiscard]] bool reasoning() const { return reasoning_; }
  [[nodiscard]] bool called_tool() const { return calls_ && calls_->complete(); }

 private:
  /// Decodes the bytes of the reasoning, or of the answer.
  class Part {
   public:
    Part(bool trim_start, bool trim_end) : at_start_(trim_start), trim_end_(trim_end) {}

    std::string push(std::string_view bytes) { return trim(utf8_.push(bytes)); }
    std::string finish() { return trim(utf8_.finish()); }
    /// For a stop that stays in the text, even if it is white space.
    void keep_end() { trim_end_ = false; }

   private:
    std::string trim(std::string_view text);

    Utf8Stream utf8_;
    bool at_start_;
    bool trim_end_;
    std::string space_;  ///< White space that is trailing so far.
  };

  [[nodiscard]] const StopSet& stops() const {
    return reasoning_ ? rules_->in_reasoning : rules_->in_answer;
  }
  void take(char byte, Text& text);
  /// Passes on all but the last `kept` of the held bytes.
  void release(std::size_t kept, Text& text);
  /// Moves the part of `text.answer` that is a tool call to `text.call`.
  void extract_call(Text& text);

  std::shared_ptr<const ReplyRules> rules_;
  bool in_tag_;     ///< The prompt's tag still lacks its ">".
  bool after_tag_;  ///< Nothing but white space has followed "</think>".
  bool reasoning_;
  bool ignores_stops_ = false;
  Part thoughts_{true, true};
  Part answer_;
  std::optional<CallReader> calls_;
  StopSet::Position position_ = 0;
  std::string held_;
  std::size_t length_ = 0;
  int tokens_ = 0;
  const std::string* stop_ = nullptr;
  bool met_stop_token_ = false;
};

}  // namespace godwit
