#include "api/grammars.hpp"

#include "api/model_parts.hpp"
#include "godwit/request.hpp"
#include "grammar/grammar_cache.hpp"
#include "text/chat_prompt.hpp"

namespace godwit {
namespace {

/// Keeps the stop strings, which are meant for text, from cutting a tool call.
class WholeCalls final : public Constraint {
 public:
  WholeCalls(std::shared_ptr<const Constraint> grammar, std::shared_ptr<const Tokenizer> tokenizer,
             Opening opening, bool needs_fence)
      : grammar_(std::move(grammar)), tokenizer_(std::move(tokenizer)), needs_fence_(needs_fence) {
    rules_ = std::make_shared<ReplyRules>(ReplyRules(opening, {}, {}));
    rules_->trim_start = true;
  }

  [[nodiscard]] std::unique_ptr<Cursor> start() const override {
    return std::make_unique<Watcher>(*this);
  }

 private:
  class Watcher final : public Cursor {
   public:
    explicit Watcher(const WholeCalls& owner)
        : cursor_(owner.grammar_->start()),
          tokenizer_(owner.tokenizer_),
          reply_(owner.rules_),
          reader_(owner.needs_fence_) {}

    std::shared_ptr<const TokenMask> allowed() override { return cursor_->allowed(); }
    bool accept(TokenId token) override {
      std::ignore = reader_.push(reply_.push(tokenizer_->piece(token)).answer);
      return cursor_->accept(token);
    }
    [[nodiscard]] bool must_finish() const override { return reader_.in_call(); }

   private:
    std::unique_ptr<Cursor> cursor_;
    std::shared_ptr<const Tokenizer> tokenizer_;
    ReplyStream reply_;
    grammar::CallReader reader_;
  };

  std::shared_ptr<const Constraint> grammar_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::shared_ptr<ReplyRules> rules_;
  bool needs_fence_;
};

}  // namespace

void constrain(Request& request, const Model& model, grammar::ReplyGrammar reply) {
  using Lead = grammar::ReplyGrammar::Lead;
  std::vector<std::string> turn_ends;
  Opening opening = Opening::Plain;
  if (const auto* chat = std::get_if<Chat>(&request.prompt)) {
    ChatPrompt prompt = render_chat(*chat, chat->format.value_or(model.chat_template()));
    if (chat->ending == Chat::Ending::Reply) reply.lead = Lead::Name;
    if (prompt.opening == Opening::ClosingTag) reply.lead = Lead::ClosingTag;
    if (prompt.opening == Opening::OpeningTag) reply.lead = Lead::Reasoning;
    opening = prompt.opening;
    turn_ends = std::move(prompt.turn_ends);
  }
  request.constraint = grammar::GrammarCache::shared().get(model.parts().tokenizer, reply);
  if (!reply.tools.empty() && !request.stop.empty()) {
    request.constraint = std::make_shared<WholeCalls>(request.constraint, model.parts().tokenizer,
                                                      opening, reply.needs_fence());
  }
  request.ignore_end_of_text = false;  // The grammar says where that token may come.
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
