#include "server/openai/constraints.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/ascii.hpp"
#include "server/core/chat_fields.hpp"

namespace godwit::server::openai {
namespace {

std::optional<AnswerFormat> read_format(const Field& format) {
  if (!format) return std::nullopt;
  const std::size_t type = format["type"].one_of({"text", "json_object", "json_schema"});
  const Field details =
      details_of(format, format["type"].string(), {"name", "description", "schema", "strict"});
  if (type == 0) return std::nullopt;
  if (type == 2 && !details["schema"]) details["schema"].expected("a JSON Schema");
  const bool strict = details["strict"].boolean_or(format["strict"].boolean_or(false));
  return schema_format(details["schema"], strict, format);
}

std::string regex_of_choices(const Field& choices) {
  std::string regex;
  for (const Field& choice : choices.items()) {
    regex += regex.empty() ? "(" : "|(";
    for (const char c : choice.string()) {
      const bool plain = is_alphanumeric(c) || static_cast<unsigned char>(c) > 0x7F;
      regex += plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<int>(c));
    }
    regex += ')';
  }
  return regex;
}

std::optional<AnswerFormat> read_answer(const Field& body, const Field& format) {
  std::optional<AnswerFormat> answer = read_format(format);
  const auto take = [&](const Field& field, const auto& read) {
    if (field.empty()) return;
    if (answer) field.refuse("cannot be given together with " + answer->field, "invalid_value");
    answer = {read(field), field.path()};
    answer->grammar.strict = false;
  };
  const auto schema = [](const Field& field) {
    return Grammar::json_schema(field.is_string() ? field.string()
                                                  : JsonText::of(field.json()).text());
  };
  const Field structured = body["structured_outputs"];
  structured.check_names({"json", "json_object", "regex", "choice", "grammar", "structural_tag"});
  for (const Field& field :
       {body["guided_grammar"], structured["grammar"], structured["structural_tag"]})
    refuse_given(field, ". Write it in KBNF, as `grammar`");

  take(body["grammar"], [](const Field& field) { return Grammar::kbnf(field.string()); });
  for (const Field& regex : {body["regex"], body["guided_regex"], structured["regex"]})
    take(regex, [](const Field& field) { return Grammar::regex(field.string()); });
  for (const Field& choices : {body["guided_choice"], structured["choice"]})
    take(choices, [](const Field& field) { return Grammar::regex(regex_of_choices(field)); });
  for (const Field& field : {body["json_schema"], body["guided_json"], structured["json"]})
    take(field, schema);
  if (const Field any = structured["json_object"]; any.boolean_or(false))
    take(any, [](const Field&) { return Grammar::json_object(); });
  return answer;
}

const std::string& named_tool(const Field& reference, const Chat& chat) {
  refuse_unless(reference["type"], "function");
  return tool_name(details_of(reference, "function", {"name"})["name"], chat);
}

void read_allowed_tools(const Field& choice, Chat& chat) {
  const Field allowed = details_of(choice, "allowed_tools", {"mode", "tools"});
  const bool required = allowed["mode"].one_of({"auto", "required"}) == 1;
  for (const Field& each : allowed["tools"].items()) {
    if (each["type"].string_or("function") != "function") {
      each.pass_over();
      continue;
    }
    const std::string& name = named_tool(each, chat);
    if (std::ranges::count(chat.allowed_tools, name) > 0)
      each.refuse("names a tool a second time", "invalid_value");
    chat.allowed_tools.push_back(name);
  }
  if (chat.allowed_tools.empty()) chat.tools.clear();
  chat.tool_choice = required ? ToolChoice::Required : ToolChoice::Auto;
}

}  // namespace

const Names& constraint_names() {
  static const Names names{"json_schema",   "guided_json",    "guided_regex",
                           "guided_choice", "guided_grammar", "structured_outputs"};
  return names;
}

void read_chat_tools(const Field& body, Chat& chat) {
  using enum ToolChoice;
  refuse_given(body["functions"], ". Use tools");
  if (const Field old = body["function_call"];
      !old.is_string() || (old.string() != "none" && old.string() != "auto"))
    refuse_given(old, ". Use tool_choice");

  chat.tools = read_tools(body["tools"], read_function);
  chat.parallel_tool_calls = body["parallel_tool_calls"].boolean_or(true);
  const Field choice = body["tool_choice"];
  if (choice.empty()) return;
  if (choice.is_string()) {
    chat.tool_choice =
        std::array{None, Auto, Required}[choice.one_of({"none", "auto", "required"})];
  } else if (choice["type"].string() == "allowed_tools") {
    read_allowed_tools(choice, chat);
  } else {
    chat.allowed_tools = {named_tool(choice, chat)};
    chat.tool_choice = Required;
    chat.parallel_tool_calls = false;
  }
  if (chat.tool_choice == Required && chat.tools.empty())
    choice.refuse("asks for a call, but there is no tool that is a function", "invalid_value");
}

void read_constraints(const Field& body, const Field& format, const CallContext& context,
                      Request& request) {
  constrain_answer(read_answer(body, format), context, request);
}

}  // namespace godwit::server::openai
