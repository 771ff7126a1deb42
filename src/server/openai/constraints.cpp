#include "server/openai/constraints.hpp"

#include <algorithm>

#include "api/grammars.hpp"
#include "base/quote.hpp"
#include "server/openai/fields.hpp"

namespace godwit::server::openai {
namespace {

using grammar::Tool;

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
    tools.push_back({function["name"].string(), function["description"].string_or(""),
                     parameters ? JsonText::of(parameters.json()).text()
                                : R"({"type":"object","properties":{}})"});
    bytes +=
        tools.back().name.size() + tools.back().description.size() + tools.back().parameters.size();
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

void read_choice(const Field& choice, const std::vector<Tool>& tools,
                 grammar::ReplyGrammar& reply) {
  if (choice.empty() || choice.is_string()) {
    const std::size_t mode = choice.empty() ? 1 : choice.one_of({"none", "auto", "required"});
    if (mode > 0) reply.tools = tools;
    reply.must_call = mode == 2;
  } else if (choice["type"].string() == "allowed_tools") {
    const Field allowed = details(choice);
    for (const Field& each : allowed["tools"].items()) {
      const Tool& tool = find_tool(each, tools);
      if (std::ranges::find(reply.tools, tool.name, &Tool::name) != reply.tools.end())
        each.refuse("names a tool a second time", "invalid_value");
      reply.tools.push_back(tool);
    }
    reply.must_call = allowed["mode"].one_of({"auto", "required"}) == 1;
  } else {
    reply.tools = {find_tool(choice, tools)};
    reply.must_call = true;
  }
  if (reply.must_call && reply.tools.empty())
    choice.refuse("asks for a call, but there is no tool", "invalid_value");
}

void add_to_system_turn(const std::string& text, std::vector<Message>& messages) {
  if (messages.front().role == Role::System) {
    messages.front().content += "\n" + text;
  } else {
    messages.insert(messages.begin(), {Role::System, text});
  }
}

}  // namespace

ToolUse read_constraints(const Field& body, const Field& format, const CallContext& context,
                         Request& request) {
  refuse_given(body["functions"], ". Use tools");
  if (const Field old = body["function_call"];
      !old.is_string() || (old.string() != "none" && old.string() != "auto"))
    refuse_given(old, ". Use tool_choice");

  grammar::ReplyGrammar reply;
  std::string source = read_answer(body, format, reply.answer);
  const std::vector<Tool> tools = read_tools(body["tools"]);
  read_choice(body["tool_choice"], tools, reply);
  if (!reply.answer && reply.tools.empty()) return {};

  if (!reply.tools.empty()) {
    Chat& chat = std::get<Chat>(request.prompt);
    if (reply.answer && reply.answer->kind != Grammar::Kind::JsonSchema)
      body[source].refuse("cannot be given together with tools", "invalid_value");
    if (chat.ending != Chat::Ending::Reply)
      body["tools"].refuse("cannot be called in a message that is continued", "invalid_value");
    add_to_system_turn(grammar::describe_tools(tools, reply.must_call), chat.messages);
    if (reply.must_call) request.stop.clear();
    // With both an answer and tools, the message says which is at fault.
    source = reply.answer && !reply.must_call ? "" : "tools";
  }
  try {
    constrain(request, context.model(), reply);
  } catch (const Error& error) {
    throw http::Refusal(
        400, error.what(), source,
        error.code() == ErrorCode::Unsupported ? "unsupported_value" : "invalid_value");
  }
  return reply.tools.empty() ? ToolUse() : ToolUse(reply.needs_fence());
}

}  // namespace godwit::server::openai
