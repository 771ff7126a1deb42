#include "api/grammars.hpp"

#include <algorithm>

#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "godwit/request.hpp"
#include "grammar/grammar_cache.hpp"
#include "text/chat_prompt.hpp"

namespace godwit {
namespace {

std::vector<Tool> callable_tools(const Chat& chat) {
  if (chat.allowed_tools.empty()) return chat.tools;
  std::vector<Tool> tools;
  for (const std::string& name : chat.allowed_tools) {
    const auto tool = std::ranges::find(chat.tools, name, &Tool::name);
    if (tool == chat.tools.end())
      fail(ErrorCode::InvalidArgument, "allowed_tools names {}, which is not among the tools.",
           quote(name));
    tools.push_back(*tool);
  }
  return tools;
}

}  // namespace

void constrain_reply(Request& request, const Model& model, std::optional<Grammar> answer) {
  grammar::ReplyGrammar reply{.answer = std::move(answer)};
  using Lead = grammar::ReplyGrammar::Lead;
  if (const auto* chat = std::get_if<Chat>(&request.prompt)) {
    const ChatPrompt prompt = render_chat(*chat, chat->format.value_or(model.chat_template()));
    if (chat->ending == Chat::Ending::Reply) reply.lead = Lead::Name;
    if (prompt.opening == Opening::ClosingTag) reply.lead = Lead::ClosingTag;
    if (prompt.opening == Opening::OpeningTag) reply.lead = Lead::Reasoning;
    if (chat->offers_tools()) reply.tools = callable_tools(*chat);
    reply.must_call = chat->tool_choice == ToolChoice::Required;
    reply.several_calls = chat->parallel_tool_calls;
  }
  if (!reply.tools.empty() && reply.answer && reply.answer->kind != Grammar::Kind::JsonSchema)
    fail(ErrorCode::InvalidArgument,
         "only a JSON Schema can be combined with tools, not a grammar or a regex.");
  request.constraint = grammar::GrammarCache::shared().get(model.parts().tokenizer, reply);
  const bool guaranteed =
      reply.answer && reply.answer->kind == Grammar::Kind::JsonSchema && reply.answer->strict;
  if (reply.must_call || guaranteed) {
    request.stop.clear();
    request.stop_tokens.clear();
  }
  request.ignore_end_of_text = false;  // The grammar decides where the end-of-text token may come.
  request.trim |= reply.is_padded();
}

void constrain(Request& request, const Model& model, const Grammar& grammar) {
  constrain_reply(request, model, grammar);
}

std::shared_ptr<const Constraint> make_constraint(const Model& model, const Grammar& grammar) {
  return grammar::GrammarCache::shared().get(model.parts().tokenizer, {.answer = grammar});
}

}  // namespace godwit
