#include "server/openai/messages.hpp"

#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/core/chat_fields.hpp"
#include "server/core/response_store.hpp"
#include "server/openai/constraints.hpp"
#include "server/openai/item_id.hpp"

namespace godwit::server::openai {
namespace {

const std::string& read_part(const Field& part) {
  const std::string& type = part["type"].string();
  if (type != "text" && type != "input_text" && type != "output_text" && type != "refusal") {
    part.refuse(fmt::format("has the type {}, but this model reads only text", quote(type)),
                "unsupported_value");
  }
  part.check_names(
      {"type", "text", "refusal", "annotations", "logprobs", "parsed", "cache_control"});
  return part[type == "refusal" ? "refusal" : "text"].string();
}

std::string read_content(const Field& content) {
  if (content.is_string()) return content.string();
  if (!content.is_array()) content.expected("a string or an array of text parts");
  std::string text;
  for (const Field& part : content.items()) text += read_part(part);
  return text;
}

void read_message(const Field& message, ChatHistoryBuilder& history) {
  if (!message.is_object()) message.expected("an object with a role and content");
  refuse_given(message["function_call"], ". Use tool_calls");
  refuse_given(message["audio"], ": this model reads only text");
  // The fields after `refusal` appear when a client sends a reply back unchanged. They are ignored,
  // as the models are trained on histories without reasoning.
  message.check_names({"role", "content", "name", "audio", "function_call", "tool_calls",
                       "tool_call_id", "refusal", "annotations", "reasoning_content", "reasoning",
                       "parsed", "type", "id", "status", "phase", "provider_specific_fields",
                       "thinking_blocks", "cache_control"});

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
    const Field function = call["function"];
    call.check_names({"id", "type", "function", "index"});
    function.check_names({"name", "arguments", "parsed_arguments"});
    result.tool_calls.push_back(read_tool_call(function["name"], function["arguments"]));
  }
  history.add(std::move(result), ids);
}

/// Adds an item of a stored response's output, and returns its size.
std::size_t add_stored_item(const Field& field, const CallContext& context,
                            ChatHistoryBuilder& history) {
  const std::optional<ItemId> id = ItemId::parse(field.string());
  std::optional<Message> reply;
  if (id && context.responses != nullptr)
    reply = context.responses->find_reply(context.caller.tenant, id->response);
  if (!reply || (id->kind == ItemId::Kind::Call && id->call >= reply->tool_calls.size())) {
    field.refuse(fmt::format("is {}, which was not stored, or is no longer. Send the item itself",
                             quote(field.string())),
                 "not_found");
  }
  std::size_t bytes = reply->content.size();
  for (const ToolCall& call : reply->tool_calls) bytes += call.arguments.size();
  if (id->kind == ItemId::Kind::Message) history.add({Role::Assistant, reply->content});
  if (id->kind == ItemId::Kind::Call)
    history.add({Role::Assistant, "", {reply->tool_calls[id->call]}}, {id->call_id()});
  return bytes;
}

void read_item(const Field& item, ChatHistoryBuilder& history) {
  const std::string type = item["type"].string_or("");
  if (type == "function_call") {
    item.check_names(
        {"type", "id", "call_id", "name", "namespace", "arguments", "parsed_arguments", "status"});
    ToolCall call = read_tool_call(item["name"], item["arguments"]);
    call.name = qualified_name(item["namespace"], call.name);
    history.add({Role::Assistant, "", {std::move(call)}}, {item["call_id"].string_or("")});
  } else if (type == "function_call_output") {
    item.check_names({"type", "id", "call_id", "name", "namespace", "output", "status"});
    history.add_result(read_content(item["output"]), item["call_id"]);
  } else if (type.ends_with("_call") || type.ends_with("_call_output")) {
    item.pass_over();  // Like the hosted or custom tool that it calls.
  } else if (type != "reasoning") {
    refuse_unless(item["type"], "message");
    read_message(item, history);
  }
}

bool is_reference(const Field& item) {
  return item["type"] ? item["type"].string() == "item_reference" : item["id"] && !item["role"];
}

}  // namespace

Chat read_conversation(const Field& body, const CallContext& context) {
  Chat chat = read_chat_settings(body, context);
  const Field messages = body["messages"];
  if (!messages) messages.expected("an array of messages");
  ChatHistoryBuilder history({}, messages);
  for (const Field& message : messages.items()) read_message(message, history);
  chat.messages = history.finish().messages;
  if (chat.messages.empty()) messages.refuse("must have at least one message", "empty_array");

  if (const Field go_on = body["continue_final_message"]; go_on.boolean_or(false)) {
    if (chat.messages.back().role != Role::Assistant)
      go_on.refuse("needs the last message to be the assistant's", "invalid_value");
    continue_last_message(chat);
  } else if (!body["add_generation_prompt"].boolean_or(true)) {
    chat.ending = Chat::Ending::History;
  }
  read_chat_tools(body, chat);
  return chat;
}

std::string read_prediction(const Field& prediction) {
  if (!prediction) return {};
  if (!prediction.is_object()) prediction.expected("an object with a type and content");
  return read_content(prediction["content"]);
}

ChatHistory read_input(const Field& input, ChatHistory earlier, const CallContext& context) {
  ChatHistoryBuilder history(std::move(earlier), input);
  if (input.is_string()) {
    history.add({Role::User, input.string()});
    return history.finish();
  }
  if (input && !input.is_array()) input.expected("a string or an array of messages");
  std::uint64_t referenced = 0;
  for (const Field& item : input.items()) {
    if (!is_reference(item)) {
      read_item(item, history);
      continue;
    }
    item.check_names({"type", "id"});
    referenced += add_stored_item(item["id"], context, history);
    if (referenced > context.limits().http.body_bytes)
      input.refuse("refers to more than a body may hold (--max-body-bytes)", "invalid_value");
  }
  return history.finish();
}

}  // namespace godwit::server::openai
