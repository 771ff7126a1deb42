#include "server/openai/constraints.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "api/grammars.hpp"
#include "base/quote.hpp"
#include "grammar/limits.hpp"
#include "server/openai/fields.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::size_t kMostTools = 1024;

/// Chats wrap an object's details in a member named after its type, and responses do not.
Field details(const Field& object) {
  const Field wrapped = object[object["type"].string()];
  return wrapped ? wrapped : object;
}

std::optional<Grammar> read_format(const Field& format) {
  if (!format) return std::nullopt;
  const std::size_t type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == 0) return std::nullopt;
  const Field schema = details(format)["schema"];
  if (type == 1 && !schema) return Grammar::json_object();
  if (!schema) schema.expected("a JSON Schema");
  return Grammar::json_schema(JsonText::of(schema.json()).text());
}

/// Returns the name of the field that gave it, if one did.
std::string read_answer(const Field& body, const Field& format, std::optional<Grammar>& answer) {
  answer = read_format(format);
  std::string source = !answer ? "" : body["text"] ? "text.format" : "response_format";
  for (const auto& [name, kind] :
       {std::pair("grammar", Grammar::Kind::Kbnf), std::pair("regex", Grammar::Kind::Regex)}) {
    const Field field = body[name];
    if (field.string_or("").empty()) continue;
    if (answer) field.refuse("cannot be given together with " + source, "invalid_value");
    answer = {kind, field.string()};
    source = name;
  }
  return source;
}

std::vector<Tool> read_tools(const Field& list) {
  std::vector<Tool> tools;
  if (list.empty()) return tools;
  std::size_t bytes = 0;
  for (const Field& tool : list.items()) {
    if (tools.size() == kMostTools)
      list.refuse(fmt::format("may have at most {} items", kMostTools), "invalid_value");
    refuse_unless(tool["type"], "function");
    const Field function = details(tool);
    const Field parameters = function["parameters"];
    Tool& added =
        tools.emplace_back(Tool{function["name"].string(), function["description"].string_or("")});
    if (parameters) added.parameters = JsonText::of(parameters.json()).text();
    bytes += added.name.size() + added.description.size() + added.parameters.size();
  }
  if (bytes > grammar::kMostSourceBytes) {
    list.refuse(fmt::format("has {} bytes, and the limit is {}", bytes, grammar::kMostSourceBytes),
                "invalid_value");
  }
  return tools;
}

const Tool& find_tool(const Field& reference, const std::vector<Tool>& tools) {
  refuse_unless(reference["type"], "function");
  const Field name = details(reference)["name"];
  const auto tool = std::ranges::find(tools, name.string(), &Tool::name);
  if (tool == tools.end())
    name.refuse(fmt::format("is {}, which is not among the tools", quote(name.string())),
                "invalid_value");
  return *tool;
}

void read_choice(const Field& choice, Chat& chat) {
  using enum ToolChoice;
  bool has_tool = !chat.tools.empty();
  if (choice.empty()) return;
  if (choice.is_string()) {
    chat.tool_choice =
        std::array{None, Auto, Required}[choice.one_of({"none", "auto", "required"})];
  } else if (choice["type"].string() == "allowed_tools") {
    const Field allowed = details(choice);
    for (const Field& each : allowed["tools"].items()) {
      const std::string& name = find_tool(each, chat.tools).name;
      if (std::ranges::count(chat.allowed_tools, name) > 0)
        each.refuse("names a tool a second time", "invalid_value");
      chat.allowed_tools.push_back(name);
    }
    has_tool = !chat.allowed_tools.empty();
    chat.tool_choice =
        std::array{has_tool ? Auto : None, Required}[allowed["mode"].one_of({"auto", "required"})];
  } else {
    chat.allowed_tools = {find_tool(choice, chat.tools).name};
    chat.tool_choice = Required;
  }
  if (chat.tool_choice == Required && !has_tool)
    choice.refuse("asks for a call, but there is no tool", "invalid_value");
}

}  // namespace

void read_constraints(const Field& body, const Field& format, const CallContext& context,
                      Request& request) {
  refuse_given(body["functions"], ". Use tools");
  if (const Field old = body["function_call"];
      !old.is_string() || (old.string() != "none" && old.string() != "auto"))
    refuse_given(old, ". Use tool_choice");

  std::optional<Grammar> answer;
  std::string source = read_answer(body, format, answer);
  auto* chat = std::get_if<Chat>(&request.prompt);
  if (chat != nullptr) {
    chat->tools = read_tools(body["tools"]);
    read_choice(body["tool_choice"], *chat);
  }
  if (chat != nullptr && chat->offers_tools()) {
    if (answer && answer->kind != Grammar::Kind::JsonSchema)
      body[source].refuse("cannot be given together with tools", "invalid_value");
    if (chat->ending != Chat::Ending::Reply)
      body["tools"].refuse("cannot be called in a message that is continued", "invalid_value");
    // With both a schema and tools, only the error's message can say which is at fault.
    source = answer && chat->tool_choice != ToolChoice::Required ? "" : "tools";
  } else if (!answer) {
    return;
  }
  // The engine would compile the tools itself, but its error would not name the field.
  try {
    constrain_reply(request, context.model(), std::move(answer));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) throw;
    throw http::Refusal(
        400, error.what(), source,
        error.code() == ErrorCode::Unsupported ? "unsupported_value" : "invalid_value");
  }
}

}  // namespace godwit::server::openai
