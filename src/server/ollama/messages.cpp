#include "server/ollama/messages.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/ascii.hpp"
#include "server/core/chat_fields.hpp"
#include "server/core/chat_history.hpp"

namespace godwit::server::ollama {
namespace {

constexpr std::array kRoles{Role::System, Role::User, Role::Assistant, Role::Tool};
constexpr std::array<std::string_view, 4> kRoleNames{"system", "user", "assistant", "tool"};

Role role_of(const Field& message) {
  const auto* name = std::ranges::find(kRoleNames, lower_case(message["role"].string()));
  if (name == kRoleNames.end()) message["role"].expected("system, user, assistant or tool");
  return kRoles[name - kRoleNames.begin()];
}

/// Clients name a result's call by its id, by its tool, or only by its position.
enum class Matching { ById, ByTool, ByPosition };

Matching matching_of(const std::vector<Field>& calls, const Field& first_result) {
  const auto has_id = [](const Field& call) { return !call["id"].empty(); };
  if (!first_result["tool_call_id"].empty() && std::ranges::all_of(calls, has_id))
    return Matching::ById;
  return first_result["tool_name"].empty() ? Matching::ByPosition : Matching::ByTool;
}

}  // namespace

std::vector<Message> read_messages(const Field& messages) {
  ChatHistoryBuilder history({}, messages);
  const std::vector<Field> items = messages.items();
  Matching matching = Matching::ByPosition;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Field& item = items[i];
    // The models are trained on histories without reasoning.
    item.check_names(
        {"role", "content", "thinking", "images", "tool_calls", "tool_name", "tool_call_id"});
    refuse_given(item["images"], ": this model reads only text");
    Message message{role_of(item), item["content"].string_or("")};
    if (message.role != Role::Assistant)
      refuse_given(item["tool_calls"], ", but in a message of the assistant");
    if (message.role == Role::Tool) {
      const Field id = matching == Matching::ByPosition
                           ? Field(nullptr, item.path())
                           : item[matching == Matching::ById ? "tool_call_id" : "tool_name"];
      history.add_result(std::move(message.content), id);
      continue;
    }
    const std::vector<Field> calls = item["tool_calls"].items();
    if (!calls.empty()) matching = matching_of(calls, messages.item(i + 1));
    std::vector<std::string> ids;
    for (const Field& call : calls) {
      const Field function = call["function"];
      call.check_names({"id", "type", "function"});
      function.check_names({"name", "arguments", "index"});
      message.tool_calls.push_back(read_tool_call(function["name"], function["arguments"]));
      ids.push_back(matching == Matching::ById ? call["id"].string() : function["name"].string());
    }
    history.add(std::move(message), ids);
  }
  return history.finish().messages;
}

Tokens write_context(const std::vector<Message>& messages, const Tokenizer& tokenizer) {
  Items items;
  for (const Message& message : messages) {
    const auto role = std::ranges::find(kRoles, message.role) - kRoles.begin();
    items.push_back(object({{"role", kRoleNames[role]}, {"content", message.content}}));
  }
  return tokenizer.encode(object({{"messages", items}}).text());
}

std::vector<Message> read_context(const Field& field, const CallContext& context) {
  if (field.empty()) return {};
  const Tokens tokens = field.tokens(context.model().info().vocabulary);
  if (std::ssize(tokens) > context.limits().prompt_tokens) {
    field.refuse(
        fmt::format("has more than {} ids (--max-prompt-tokens)", context.limits().prompt_tokens),
        "context_length_exceeded");
  }
  try {
    const Document document(context.model().detokenize(tokens), context.limits().json_depth);
    return read_messages(document.root()["messages"]);
  } catch (const http::Refusal&) {
    field.refuse("is not one that this model returned. Leave it out, or use /api/chat",
                 "invalid_value");
  }
}

}  // namespace godwit::server::ollama
