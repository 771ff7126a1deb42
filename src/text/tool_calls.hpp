#pragma once

#include <string>
#include <string_view>

#include "godwit/chat.hpp"

// A tool call is a JSON object with a name and arguments. G1 knows two forms of it: in a code
// fence, and between tags. Only the second can follow text.

namespace godwit {

inline constexpr std::string_view kCallFence = "```json";
inline constexpr std::string_view kCallFenceEnd = "```";
inline constexpr std::string_view kCallTag = "<tool_call>";
inline constexpr std::string_view kCallTagEnd = "</tool_call>";
/// The key of a call's first member.
inline constexpr std::string_view kCallKey = "\"name\"";

enum class CallForm { Fenced, Tagged };

/// An earlier call, for the assistant's turn.
std::string write_call(const ToolCall& call, CallForm form);

/// Parses a streamed reply into its text and its tool calls. It relies on the grammar to keep the
/// calls well formed. The joined pieces do not depend on how the reply was split.
class CallReader {
 public:
  struct Piece {
    std::string text;
    std::string name;  ///< Whole, and once for each call.
    std::string arguments;
  };

  /// Unless the text is free, it is JSON. A call must then begin the reply, with a fence or a tag.
  explicit CallReader(bool free_text) : free_text_(free_text) {}

  /// The reply must not start with white space. A part must not reach from one call's arguments to
  /// the end of the next one's name, which no token does.
  [[nodiscard]] Piece push(std::string_view reply);
  /// What was held back, as text.
  [[nodiscard]] Piece finish();

  [[nodiscard]] bool in_call() const { return stage_ >= Stage::Name; }
  /// Whether it has read the last call to the end of its arguments.
  [[nodiscard]] bool complete() const { return complete_; }

 private:
  enum class Stage { Opening, Text, Name, BeforeArguments, Arguments };

  void take(char byte, Piece& piece);
  void take_opening(char byte, Piece& piece);
  void take_text(char byte, Piece& piece);
  void take_name(char byte, Piece& piece);
  void take_arguments(char byte, Piece& piece);

  bool free_text_;
  Stage stage_ = Stage::Opening;
  std::string held_;
  std::string_view expected_;  ///< What is left of the opening. A space is any white space.
  std::size_t tag_bytes_ = 0;  ///< How much of kCallTag the text ends with.
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool complete_ = false;
};

}  // namespace godwit
