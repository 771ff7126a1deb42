#pragma once

#include <optional>
#include <string>
#include <vector>

#include "godwit/grammar.hpp"
#include "server/core/call.hpp"

// What the dialects' chats share: reasoning, speakers, tools and structured output.

namespace godwit::server {

/// The names that read_chat_settings() knows.
const Names& chat_setting_names();

/// A chat without messages: its template, its speakers, and whether it reasons. It takes the
/// switches of OpenAI, vLLM, llama.cpp, Ollama and Anthropic. To a model that cannot reason they
/// are hints.
Chat read_chat_settings(const Field& body, const CallContext& context);

/// Makes the model continue the last message, which leaves no room for reasoning.
void continue_last_message(Chat& chat);

/// OpenAI's chats wrap an object's details in a member named after its type, and its responses do
/// not. This checks the names in either case, and returns the details.
Field details_of(const Field& object, std::string_view type, const Names& names);

/// Whether an item of `tools` is a group of tools under a name, as in OpenAI's responses.
bool is_namespace(const Field& tool);
/// What the model calls a tool of a namespace, which may be absent.
std::string qualified_name(const Field& space, const std::string& name);

/// Reads each tool of the list and of its namespaces with `read`, which returns nothing for a
/// hosted tool. Those are passed over.
std::vector<Tool> read_tools(const Field& list, std::optional<Tool> (*read)(const Field&));
/// A tool in OpenAI's shape, which is Ollama's too.
std::optional<Tool> read_function(const Field& tool);
Tool tool_of(const Field& fields, const Field& parameters);
/// Refuses a name that is not a tool's.
const std::string& tool_name(const Field& name, const Chat& chat);

/// A call that a client sends back. Its arguments are an object, or the text of one.
ToolCall read_tool_call(const Field& name, const Field& arguments);
/// The arguments of an answer's call as an object on one line, which is empty if it was cut short.
JsonText arguments_of(const ToolCall& call);

/// A grammar for the answer, and the field that gave it.
struct AnswerFormat {
  Grammar grammar;
  std::string field;
};

AnswerFormat schema_format(const Field& schema, bool strict, const Field& source);

/// Compiles the format and the chat's tools. Set the request's prompt and its stops first.
void constrain_answer(std::optional<AnswerFormat> format, const CallContext& context,
                      Request& request);

/// The tokens that the model would read for this chat.
Tokens tokens_of(const Chat& chat, const CallContext& context);

}  // namespace godwit::server
