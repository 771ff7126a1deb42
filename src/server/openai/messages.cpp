#include "server/openai/messages.hpp"

#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/openai/fields.hpp"

namespace godwit::server::openai {
namespace {

const std::string& read_part(const Field& part) {
  const std::string& type = part["type"].string();
  if (type == "text" || type == "input_text" || type == "output_text") return part["text"].string();
  if (type == "refusal") return part["refusal"].string();
  part.refuse(fmt::format("has the type {}, but this model reads only text", quote(type)),
              "unsupported_value");
}

std::string read_content(const Field& content) {
  if (content.is_string()) return content.string();
  if (!content.is_array()) content.expected("a string or an array of text parts");
  std::string text;
  for (const Field& part : content.items()) text += read_part(part);
  return text;
}

Reasoning read_effort(const Field& effort) {
  using enum Reasoning;
  constexpr Reasoning kLevels[] = {Off, Low, Low, On, High, High, High};
  return kLevels[effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"})];
}

ToolCall read_tool_call(const Field& function) {
  const Field arguments = function["arguments"];
  // Some clients send back the object that they parsed.
  const std::string text =
      arguments.is_object() ? JsonText::of(arguments.json()).text() : arguments.string_or("");
  return {function["name"].string(), text.empty() ? "{}" : text};
}

void read_message(const Field& message, ChatHistoryBuilder& history) {
  if (!message.is_object()) message.expected("an object with a role and content");
  refuse_given(message["function_call"], ". Use tool_calls");
  refuse_given(message["audio"], ": this model reads only text");
  // The fields after `refusal` appear when a client sends a reply back unchanged. They are ignored,
  // as the models are trained on histories without reasoning.
  message.allow_only({"role", "content", "name", "audio", "tool_calls", "tool_call_id", "refusal",
                      "annotations", "reasoning_content", "reasoning", "parsed", "type", "id",
                      "status", "phase", "provider_specific_fields", "thinking_blocks",
                      "cache_control"});

  constexpr Role kRoles[] = {Role::System, Role::System, Role::User, Role::Assistant, Role::Tool};
  Message result{
      kRoles[message["role"].one_of({"system", "developer", "user", "assistant", "tool"})]};
  const bool silent = result.role == Role::Assistant && !message["content"];
  result.content = silent ? message["refusal"].string_or("") : read_content(message["content"]);
  const std::string name = message["name"].string_or("");
  if (!name.empty() && result.role != Role::Tool) result.content = name + ": " + result.content;
  const Field calls = message["tool_calls"];
  if (result.role != Role::Assistant) refuse_given(calls, ", but in a message of the assistant");
  if (result.role == Role::Tool)
    return history.add_result(std::move(result.content), message["tool_call_id"]);
  std::vector<std::string> ids;
  for (const Field& call : calls.items()) {
    ids.push_back(call["id"].string_or(""));
    refuse_unless(call["type"], "function");
    result.tool_calls.push_back(read_tool_call(call["function"]));
  }
  history.add(std::move(result), ids);
}

void read_item(const Field& item, ChatHistoryBuilder& history) {
  const std::string type = item["type"].string_or("");
  if (type == "function_call") {
    history.add({Role::Assistant, "", {read_tool_call(item)}}, {item["call_id"].string_or("")});
  } else if (type == "function_call_output") {
    history.add_result(read_content(item["output"]), item["call_id"]);
  } else if (type != "reasoning") {
    refuse_unless(item["type"], "message");
    read_message(item, history);
  }
}

}  // namespace

std::vector<Message> read_messages(const Field& messages) {
  if (!messages) messages.expected("an array of messages");
  ChatHistoryBuilder history({}, messages);
  for (const Field& message : messages.items()) read_message(message, history);
  return history.finish().messages;
}

ChatHistory read_input(const Field& input, ChatHistory earlier) {
  ChatHistoryBuilder history(std::move(earlier), input);
  if (input.is_string()) {
    history.add({Role::User, input.string()});
  } else {
    if (input && !input.is_array()) input.expected("a string or an array of messages");
    for (const Field& item : input.items()) read_item(item, history);
  }
  return history.finish();
}

Chat read_chat_settings(const Field& body, const Field& effort, const CallContext& context) {
  Chat chat;
  if (const Field name = body["chat_template"]) {
    try {
      chat.format = ChatTemplate::named(name.string());
    } catch (const Error& error) {
      throw http::Refusal(400, error.what(), "chat_template", "invalid_value");
    }
  }
  if (effort) chat.reasoning = read_effort(effort);
  if (chat.reasoning != Reasoning::Off &&
      !chat.format.value_or(context.model().chat_template()).reasons) {
    effort.refuse("needs a model that reasons, such as RWKV-7 G1. Leave it out, or give \"none\"",
                  "unsupported_value");
  }
  return chat;
}

}  // namespace godwit::server::openai
