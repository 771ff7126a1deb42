#include "server/core/chat_fields.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "api/grammars.hpp"
#include "api/model_parts.hpp"
#include "base/ascii.hpp"
#include "base/quote.hpp"
#include "grammar/limits.hpp"
#include "server/core/call_limits.hpp"
#include "text/chat_prompt.hpp"
#include "text/compact_json.hpp"
#include "text/end_token.hpp"

namespace godwit::server {
namespace {

/// Gathers a request's switches, of which clients often send several. Any "off" wins.
class ReasoningSwitches {
 public:
  void add_flag(const Field& field) {
    if (field) (field.boolean() ? on_ : off_) = true;
  }

  /// Any budget but 0 is a hint, since the model cannot be held to it.
  void add_budget(const Field& field) {
    if (field) (field.integer(-1) != 0 ? on_ : off_) = true;
  }

  /// Returns whether it says anything. A level is a hint, so one of a new name only turns it on.
  bool add_level(const Field& field) {
    using enum Reasoning;
    static const std::map<std::string, Reasoning> levels{
        {"none", Off}, {"off", Off},   {"disable", Off}, {"disabled", Off}, {"minimal", Low},
        {"low", Low},  {"high", High}, {"xhigh", High},  {"max", High}};
    const std::string name = lower_case(field.string_or(""));
    if (name.empty() || name == "default" || name == "auto") return false;
    level_ = levels.contains(name) ? levels.at(name) : On;
    off_ |= level_ == Off;
    return true;
  }

  /// A flag, a level, or an object with either.
  void add(const Field& field) {
    if (field.is_boolean()) return add_flag(field);
    if (!field.is_object()) return add_effort(field);
    // The reasoning is given in full, and so needs no summary.
    field.check_names(
        {"type", "enabled", "effort", "budget_tokens", "summary", "generate_summary"});
    if (const Field type = field["type"]) (type.string() == "disabled" ? off_ : on_) = true;
    add_flag(field["enabled"]);
    add_budget(field["budget_tokens"]);
    add_effort(field["effort"]);
  }

  void add_effort(const Field& field) { on_ |= add_level(field); }

  [[nodiscard]] Reasoning result() const { return on_ && !off_ ? level_ : Reasoning::Off; }

 private:
  bool on_ = false, off_ = false;
  Reasoning level_ = Reasoning::On;
};

Reasoning read_reasoning(const Field& body) {
  ReasoningSwitches switches;
  const Field arguments = body["chat_template_kwargs"];
  arguments.check_names({"enable_thinking", "thinking", "reasoning_effort"});
  // Anthropic's effort only says how much, if the model reasons at all.
  switches.add_level(body["output_config"]["effort"]);
  for (const Field& fields : {body, arguments}) {
    switches.add_flag(fields["enable_thinking"]);
    switches.add(fields["thinking"]);
    switches.add_effort(fields["reasoning_effort"]);
  }
  switches.add(body["think"]);
  switches.add(body["reasoning"]);
  switches.add_budget(body["reasoning_budget"]);
  switches.add_budget(body["thinking_budget_tokens"]);
  return switches.result();
}

ChatTemplate read_template(const Field& body, const CallContext& context) {
  ChatTemplate format = context.model().chat_template();
  const auto apply = [&](const char* name, const auto& change) {
    try {
      if (const Field field = body[name]) format = change(field.string());
    } catch (const Error& error) {
      throw http::Refusal(400, error.what(), name, "invalid_value");
    }
  };
  using Text = const std::string&;
  apply("chat_template", [](Text name) { return ChatTemplate::named(name); });
  apply("system_name", [&](Text name) { return format.with({.system = name}); });
  apply("user_name", [&](Text name) { return format.with({.user = name}); });
  apply("assistant_name", [&](Text name) { return format.with({.assistant = name}); });
  return format;
}

}  // namespace

const Names& chat_setting_names() {
  static const Names names{"chat_template",         "system_name", "user_name",
                           "assistant_name",        "presystem",   "chat_template_kwargs",
                           "enable_thinking",       "thinking",    "think",
                           "reasoning_effort",      "reasoning",   "reasoning_budget",
                           "thinking_budget_tokens"};
  return names;
}

Chat read_chat_settings(const Field& body, const CallContext& context) {
  // RWKV-Runner's own preamble is never added.
  if (const Field preamble = body["presystem"]; preamble.boolean_or(false)) preamble.pass_over();
  Chat chat{.format = read_template(body, context), .reasoning = read_reasoning(body)};
  if (!chat.format->reasons) chat.reasoning = Reasoning::Off;
  return chat;
}

void continue_last_message(Chat& chat) {
  chat.ending = Chat::Ending::Continue;
  chat.reasoning = Reasoning::Off;
}

Field details_of(const Field& object, std::string_view type, const Names& names) {
  Field wrapped = object[type];
  const Names outer{"type", type, "cache_control"};
  object.check_names(wrapped ? outer : outer + names);
  wrapped.check_names(names);
  return wrapped ? wrapped : object;
}

bool is_namespace(const Field& tool) {
  return tool.is_object() && tool["type"].string_or("") == "namespace";
}

std::string qualified_name(const Field& space, const std::string& name) {
  return space.empty() ? name : fmt::format("{}.{}", space.string(), name);
}

std::vector<Tool> read_tools(const Field& list, std::optional<Tool> (*read)(const Field&)) {
  constexpr std::size_t kMostTools = 1024;
  std::vector<Tool> tools;
  if (list.empty()) return tools;
  std::size_t bytes = 0;
  const auto add = [&](const Field& item, const Field& space) {
    if (!item.is_object()) item.expected("an object");
    if (tools.size() == kMostTools)
      list.refuse(fmt::format("may have at most {} items", kMostTools), "invalid_value");
    std::optional<Tool> tool = read(item);
    if (!tool) return item.pass_over();
    tool->name = qualified_name(space, tool->name);
    bytes += tool->name.size() + tool->description.size() + tool->parameters.size();
    tools.push_back(std::move(*tool));
  };
  for (const Field& item : list.items()) {
    if (!is_namespace(item)) {
      add(item, {nullptr, ""});
      continue;
    }
    item.check_names({"type", "name", "tools"});
    for (const Field& member : item["tools"].items()) add(member, item["name"]);
  }
  if (bytes > grammar::kMostSourceBytes) {
    list.refuse(fmt::format("has {} bytes, and the limit is {}", bytes, grammar::kMostSourceBytes),
                "invalid_value");
  }
  return tools;
}

std::optional<Tool> read_function(const Field& tool) {
  if (tool["type"].string_or("function") != "function") return std::nullopt;
  const Field function =
      details_of(tool, "function", {"name", "description", "parameters", "strict"});
  return tool_of(function, function["parameters"]);
}

Tool tool_of(const Field& fields, const Field& parameters) {
  Tool tool{.name = fields["name"].string(),
            .description = fields["description"].string_or(""),
            .strict = fields["strict"].boolean_or(false)};
  if (parameters) tool.parameters = JsonText::of(parameters.json()).text();
  return tool;
}

const std::string& tool_name(const Field& name, const Chat& chat) {
  if (std::ranges::count(chat.tools, name.string(), &Tool::name) == 0) {
    name.refuse(fmt::format("is {}, which is not among the tools", quote(name.string())),
                "invalid_value");
  }
  return name.string();
}

ToolCall read_tool_call(const Field& name, const Field& arguments) {
  const std::string text =
      arguments.is_object() ? JsonText::of(arguments.json()).text() : arguments.string_or("");
  return {name.string(), text.empty() ? "{}" : text};
}

JsonText arguments_of(const ToolCall& call) {
  // The grammar allows a line break only between values, and never an invalid text.
  std::string text = call.arguments;
  std::ranges::replace(text, '\n', ' ');
  return JsonText::raw(CompactJson::parse(text) ? std::move(text) : "{}");
}

AnswerFormat schema_format(const Field& schema, bool strict, const Field& source) {
  AnswerFormat format{Grammar::json_object(), source.path()};
  if (schema) format.grammar.text = JsonText::of(schema.json()).text();
  format.grammar.strict = strict;
  return format;
}

void constrain_answer(std::optional<AnswerFormat> format, const CallContext& context,
                      Request& request) {
  const auto refuse = [](const std::string& field, std::string_view complaint) {
    throw http::Refusal(400, fmt::format("{} {}.", field, complaint), field, "invalid_value");
  };
  std::string source = format ? format->field : "";
  if (const auto* chat = std::get_if<Chat>(&request.prompt); chat && chat->offers_tools()) {
    if (format && format->grammar.kind != Grammar::Kind::JsonSchema)
      refuse(source, "cannot be given together with tools");
    if (chat->ending != Chat::Ending::Reply)
      refuse("tools", "cannot be called in a message that is continued");
    // With both a schema and tools, only the error's message can say which is at fault.
    source = format && chat->tool_choice != ToolChoice::Required ? "" : "tools";
  } else if (!format) {
    return;
  }
  // The engine would compile the tools itself, but its error would not name the field.
  try {
    constrain_reply(request, context.model(),
                    format ? std::optional(std::move(format->grammar)) : std::nullopt);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) throw;
    throw http::Refusal(
        400, error.what(), source,
        error.code() == ErrorCode::Unsupported ? "unsupported_value" : "invalid_value");
  }
}

Tokens tokens_of(const Chat& chat, const CallContext& context) {
  ChatPrompt prompt = render_chat(chat, chat.format.value_or(context.model().chat_template()));
  if (chat.ending == Chat::Ending::History) prompt.text.resize(prompt.boundaries.back());
  refuse_huge_text(context.model(), prompt.text, context.limits());
  const Tokenizer& tokenizer = *context.model().parts().tokenizer;
  return spell_out_end_tokens(tokenizer, tokenizer.encode(prompt.text));
}

}  // namespace godwit::server
