#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "godwit/export.h"

namespace godwit {

enum class Role { System, User, Assistant, Tool };

/// A function that the model may call.
struct Tool {
  std::string name;  ///< 1 to 128 letters, digits, underscores, hyphens and dots.
  std::string description;
  std::string parameters = R"({"type":"object","properties":{}})";  ///< A JSON Schema.
  /// Whether a schema that cannot be enforced in full is refused. If not, the rest is enforced.
  bool strict = false;
};

struct ToolCall {
  std::string name;
  std::string arguments;  ///< A JSON object.

  bool operator==(const ToolCall&) const = default;
};

enum class ToolChoice {
  Auto,      ///< The reply is text, calls, or text and then calls.
  None,      ///< The tools are left out of the prompt.
  Required,  ///< The reply is calls.
};

/// A tool's result is a message with the role Tool. Results must be in the order of their calls.
struct Message {
  Role role = Role::User;
  std::string content;
  /// The calls that an assistant's message made.
  std::vector<ToolCall>
      tool_calls{};  // NOLINT(*-redundant-member-init): {role, text} must not warn.

  bool operator==(const Message&) const = default;
};

/// Other names for a template's speakers, such as a fine-tune was trained with. An empty one keeps
/// the template's.
struct Speakers {
  std::string system;
  std::string user;
  std::string assistant;
};

/// How a family of models writes a conversation: turns of "Name: text", separated by a blank line.
struct GODWIT_API ChatTemplate {
  std::string system = "System";
  std::string user = "User";
  std::string assistant = "Assistant";
  /// Whether a reply may hold blank lines. If so, it ends at the next speaker's name instead.
  bool paragraphs = false;
  /// Whether the model can reason between <think> and </think> before it answers.
  bool reasons = false;
  /// Whether a reply without reasoning begins with an empty <think> block. Only if `reasons`.
  bool empty_think_block = true;

  static ChatTemplate world() { return {}; }
  static ChatTemplate g1() { return {.paragraphs = true, .reasons = true}; }
  /// For an RWKV-7 that may be G1 or World: a prompt has <think> only if reasoning is asked for.
  static ChatTemplate rwkv7() {
    return {.paragraphs = true, .reasons = true, .empty_think_block = false};
  }
  static ChatTemplate raven() { return {.user = "Bob", .assistant = "Alice"}; }
  /// "world", "g1", "rwkv7" or "raven", in any letter case. Throws InvalidArgument.
  static ChatTemplate named(std::string_view name);
  /// Throws InvalidArgument for a name with a colon or a line break, or of more than 64 bytes.
  [[nodiscard]] ChatTemplate with(const Speakers& speakers) const;

  bool operator==(const ChatTemplate&) const = default;
};

/// Anything but Off needs a template with `reasons`. Low and High ask for less or more reasoning.
enum class Reasoning { Off, On, Low, High };

/// A conversation, to which the model gives the assistant's next reply.
struct Chat {
  enum class Ending {
    Reply,     ///< The prompt ends by opening the assistant's turn.
    Continue,  ///< The last message is the assistant's, and the model continues it.
    History,   ///< The prompt ends between turns: for a state that any next turn can start from.
  };

  std::vector<Message> messages;
  std::optional<ChatTemplate> format;  ///< If unset, the model's template is used.
  Reasoning reasoning = Reasoning::Off;
  Ending ending = Ending::Reply;

  /// The prompt lists these, and a grammar holds each call to its tool's parameters.
  std::vector<Tool> tools;
  ToolChoice tool_choice = ToolChoice::Auto;
  /// If not empty, only the tools with these names can be called. The prompt still lists them all.
  std::vector<std::string> allowed_tools;
  bool parallel_tool_calls = true;  ///< Whether a reply may make several calls.

  [[nodiscard]] bool offers_tools() const {
    return !tools.empty() && tool_choice != ToolChoice::None;
  }
};

}  // namespace godwit
