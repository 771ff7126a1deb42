#include "api/grammars.hpp"

#include "api/model_parts.hpp"
#include "godwit/request.hpp"
#include "grammar/grammar_cache.hpp"
#include "text/chat_prompt.hpp"

namespace godwit {

void constrain(Request& request, const Model& model, grammar::ReplyGrammar reply) {
  using Lead = grammar::ReplyGrammar::Lead;
  std::vector<std::string> turn_ends;
  if (const auto* chat = std::get_if<Chat>(&request.prompt)) {
    ChatPrompt prompt = render_chat(*chat, chat->format.value_or(model.chat_template()));
    if (chat->ending == Chat::Ending::Reply) reply.lead = Lead::Name;
    if (prompt.opening == Opening::ClosingTag) reply.lead = Lead::ClosingTag;
    if (prompt.opening == Opening::OpeningTag) reply.lead = Lead::Reasoning;
    turn_ends = std::move(prompt.turn_ends);
  }
  request.constraint = grammar::GrammarCache::shared().get(model.parts().tokenizer, reply);
  request.trim |= reply.is_padded();
  // The engine leaves these out under a constraint. They cannot cut a call, which has no blank
  // line.
  if (reply.allows_free_text())
    request.stop.insert(request.stop.end(), turn_ends.begin(), turn_ends.end());
}

void constrain(Request& request, const Model& model, const Grammar& grammar) {
  constrain(request, model, grammar::ReplyGrammar{.answer = grammar});
}

std::shared_ptr<const Constraint> make_constraint(const Model& model, const Grammar& grammar) {
  return grammar::GrammarCache::shared().get(model.parts().tokenizer, {.answer = grammar});
}

}  // namespace godwit
