#pragma once

#include <optional>
#include <string>

#include "godwit/events.hpp"
#include "grammar/tool_calls.hpp"
#include "server/core/json_text.hpp"

namespace godwit::server::openai {

/// Takes the tool call, if there is one, out of one answer's text.
class ToolUse {
 public:
  using Piece = grammar::CallReader::Piece;

  /// With no tools, all text passes.
  ToolUse() = default;
  explicit ToolUse(bool needs_fence) : reader_(std::in_place, needs_fence) {}

  Piece push(const std::string& text);
  /// The text that was held back.
  std::string finish();
  /// Takes a whole answer, and returns its text.
  std::string take_all(const std::string& text);

  [[nodiscard]] bool called() const { return !name_.empty(); }
  /// Whether the arguments are whole.
  [[nodiscard]] bool complete() const { return reader_ && reader_->complete(); }
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& arguments() const { return arguments_; }

  // These are for a chat: `finish_reason`, and `tool_calls` of a message and of a delta.
  [[nodiscard]] const char* finish_reason(FinishReason reason) const;
  [[nodiscard]] JsonText calls() const;
  [[nodiscard]] JsonText calls(const Piece& piece) const;

 private:
  std::optional<grammar::CallReader> reader_;
  std::string id_, name_, arguments_;
};

/// The text of an earlier call, from an object with its name and arguments.
std::string read_call(const Field& function);

}  // namespace godwit::server::openai
