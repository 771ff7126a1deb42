#pragma once

#include <span>
#include <string>
#include <string_view>

#include "godwit/chat.hpp"

// RWKV's format for function calling: the system turn lists the tools, and a call is a JSON object
// with a name and arguments, in a code fence.

namespace godwit {

/// The fence that opens a call, and the first member's key.
inline constexpr std::string_view kCallFence = "```json";
inline constexpr std::string_view kCallKey = "\"name\"";

/// The list of tools, for the system turn.
std::string describe_tools(std::span<const Tool> tools, bool must_call);

/// An earlier call, for the assistant's turn.
std::string write_call(std::string_view name, std::string_view arguments);

/// Parses a streamed reply as either text or a tool call. It relies on the grammar to keep a call
/// well formed. The joined pieces do not depend on how the reply was split.
class CallReader {
 public:
  struct Piece {
    std::string text;
    std::string name;  ///< Whole, and only once.
    std::string arguments;
  };

  /// With `needs_fence`, JSON outside a code fence is text.
  explicit CallReader(bool needs_fence) : needs_fence_(needs_fence) {}

  /// The reply must not start with white space.
  [[nodiscard]] Piece push(std::string_view reply);
  /// What was held back, as text.
  [[nodiscard]] Piece finish();

  [[nodiscard]] bool in_call() const { return stage_ >= Stage::Name; }
  /// Whether it has read a call to the end of its arguments.
  [[nodiscard]] bool complete() const { return stage_ == Stage::Done; }

 private:
  enum class Stage { Opening, Text, Name, BeforeArguments, Arguments, Done };

  void take(char byte, Piece& piece);
  void take_opening(char byte, Piece& piece);
  void take_arguments(char byte, Piece& piece);

  bool needs_fence_;
  Stage stage_ = Stage::Opening;
  std::string held_;
  std::string_view expected_;  ///< What is left of the opening. A space is any white space.
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace godwit
